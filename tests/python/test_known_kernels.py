"""Which launches the watch takes to be closed because of the libraries that they come from."""

import _ctypes
import ctypes
import random
import shutil
from pathlib import Path

import pytest
from support import ROOT, compile_c

RELAY = Path(__file__).parent / "watch" / "relay.c"
XLA, PROGRAM, TORCH = "xla_cuda_plugin.so:f", "libsolver.so:f", "libtorch_cuda.so:f"
RUNTIME, CUDNN = "libcudart.so.13:cudaLaunchKernel", "libcudnn.so.9:cudnnBackendExecute"
FFT, INNER = "libcufft.so.12:cufftXtExec", "libcublasLt.so.13:cublasLtSSSMatmul"
GEMM, SOLVER = "libcublas.so.13:cublasGemmEx", "libcusolver.so.12:cusolverDnXgetrf"
PLAIN_FFT = "_Z10vector_fftILj2048E3EPTIJLj16EEELj2ELj5EjfEv18kernel_arguments_tIT7_E"
CUB = "_ZN3cub6detail6reduce18DeviceReduceKernelIfEEvT_"
BITS = "_Z20kDequantizeBlockwiseIfLi512EEvPfPh _Z35kOptimizerStatic8bit2StateBlockwiseIfLi0EEvPT_"
SELF_CONTAINED, LIVE_ONLY = 2, 3


class Stacks:
    """Calls a watch of its own by way of FILE:FUNCTION steps, the outermost first."""

    def __init__(self, directory: Path, compiled: Path) -> None:
        self._directory, self._compiled, self.libraries = directory, compiled, {}
        self.watch = ctypes.CDLL(shutil.copy(compiled / "libebbtide_watch.so", directory))

    def _function(self, step: str):
        name, entry = step.split(":")
        if not (self._compiled / entry).exists():
            compile_c("-shared", "-fPIC", "-O1", f"-DENTRY={entry}", "-o", self._compiled / entry, RELAY)
        if step not in self.libraries:
            (self._directory / entry).mkdir(exist_ok=True)
            self.libraries[step] = ctypes.CDLL(
                shutil.copy(self._compiled / entry, self._directory / entry / name)
            )
        return self.libraries[step][entry]

    def call(self, function: str, text: str, *way: str) -> int:
        first, *rest = *map(self._function, way), self.watch[function]
        addresses = (ctypes.c_void_p * len(rest))(*(ctypes.cast(step, ctypes.c_void_p) for step in rest))
        return first(text.encode(), addresses)

    def closed(self, kernel: str, *way: str) -> bool:
        return bool(self.call("launch", kernel, *way))

    def closed_in_op(self, *way: str) -> bool:
        return bool(self.call("launch_in_op", "kernel", *way))

    def needs_no_op(self, kernel: str, *way: str) -> bool:
        closures = {self.call(function, kernel, *way) for function in ("launch", "launch_in_op")}
        return closures == {LIVE_ONLY if "multi_tensor_apply" in kernel else SELF_CONTAINED}

    def is_served(self, mib: int, *way: str) -> bool:
        return bool(self.call("is_served", str(mib << 20), *way))

    def judgements(self) -> int:
        return ctypes.c_int.in_dll(self.watch, "judgements").value


@pytest.fixture(scope="module")
def compiled(tmp_path_factory: pytest.TempPathFactory) -> Path:
    directory = tmp_path_factory.mktemp("compiled")
    sources = (
        ROOT / "watch" / f"{name}.c" for name in ("known_kernels", "pytorch_kernels", "callers", "origin")
    )
    compile_c("-shared", "-fPIC", "-O2", "-o", directory / "libebbtide_watch.so", RELAY, *sources)
    return directory


@pytest.fixture
def stacks(tmp_path: Path, compiled: Path) -> Stacks:
    return Stacks(tmp_path, compiled)


@pytest.mark.parametrize(
    ("library", "known", "unknown"),
    [
        (XLA, "loop_add_fusion gemm_fusion_dot_3 fusion_12 wrapped_slice", "diffusion my_kernel"),
        (FFT, PLAIN_FFT, "_Z23packR2C_callback_kernelIjdEv14RealComplex_stIT_E"),
        ("cub.cpython-312-x86_64-linux-gnu.so:f", CUB, "_Z4mine"),
        ("libbitsandbytes_cuda130.so:f", BITS, "_Z25kDequantizeBlockwiseTableIfEvPPf _Z5kfuncIfLi0EEvPT_"),
    ],
)
def test_a_name_counts_only_in_its_makers_library(stacks, library: str, known: str, unknown: str) -> None:
    for kernel in known.split():
        assert stacks.closed(kernel, library) and stacks.closed(kernel, library, RUNTIME)
        assert not stacks.closed(kernel, library, PROGRAM)
    assert not any(stacks.closed(kernel, library) for kernel in unknown.split())


def test_the_names_of_compiled_kernels_count_for_nothing(stacks: Stacks) -> None:
    assert not stacks.closed("triton_poi_fused_add_0", PROGRAM)
    assert not stacks.closed("cupy_fill", "driver.cpython-312-x86_64-linux-gnu.so:f")


@pytest.mark.parametrize(
    "below",
    [
        [],
        [RUNTIME],
        ["libcudart-09529672.so.12:cudaLaunchKernel", "libcuda.so.1:cuLaunchKernel"],
        [SOLVER, GEMM, INNER],
        ["libnccl.so.2:ncclGroupEnd"],
        [CUDNN, *["libcudnn_engines_precompiled.so.9:f"] * 60, INNER],
        [CUDNN] * 150,
    ],
    ids=["driver", "runtime", "bundled", "solver", "nccl", "deep", "deeper than is remembered"],
)
def test_an_op_closes_only_what_pytorch_launches(stacks: Stacks, below: list[str]) -> None:
    for _ in range(2):
        assert stacks.closed_in_op(PROGRAM, TORCH, *below)
        assert stacks.closed_in_op("libtorch_cuda_linalg.so:f", *below)
        assert not stacks.closed("kernel", TORCH, *below)
        for other in (PROGRAM, "libcuda_extension.so:f", "libcudnn_mine.so:f", "libtorch_python.so:f"):
            assert not stacks.closed_in_op(TORCH, other, *below)


@pytest.mark.parametrize(
    ("kernel", "listed"),
    [
        ("_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_11FillFunctorIfEEEEviT0_", True),
        ("_ZN2at6native12_GLOBAL__N_125multi_tensor_apply_kernelINS1_18TensorListMetadataILi2EEEEEvT_", True),
        ("_ZN2at6native12_GLOBAL__N_125multi_tensor_apply_kernelIfEEvNS1_12DevArrayPackET_", False),
        ("_Z38fmha_cutlassF_f16_aligned_64x64_rf_sm80N22PyTorchMemEffAttention6ParamsE", True),
        ("_ZN14at_cuda_detail3cub16DeviceScanKernelIPlEEvT_", True),
        ("_ZN14at_cuda_detail3cub16DeviceScanKernelIN6thrust16reverse_iteratorIPlEEEEvT_", False),
        ("_ZN2at6native6detail21chunk_cat_cuda_kernelIffEEvPPT_", False),
        ("_ZN7cutlass13device_kernelIN2at6native13reduce_kernelEEEvT_", False),
        ("_Z5table13reduce_kernel", False),
        ("reduce_kernel", False),
        ("_ZN2at999short", False),
    ],
)
def test_some_of_pytorchs_kernels_need_no_op(stacks: Stacks, kernel: str, listed: bool) -> None:
    assert stacks.needs_no_op(kernel, TORCH, RUNTIME) == stacks.closed(kernel, TORCH, RUNTIME) == listed
    assert not any(stacks.closed(kernel, TORCH, other, RUNTIME) for other in (PROGRAM, CUDNN))


@pytest.mark.parametrize("entry", ["cublasLtMatmul", "cublasGemmStridedBatchedEx"])
def test_a_batch_needs_no_op_only_below_a_dense_product(stacks: Stacks, entry: str) -> None:
    product = "libtorch_cuda.so:_ZN2at6native23structured_bmm_out_cuda4implERKNS_6TensorES4_S4_"
    cublas = f"libcublas.so.13:{entry}", INNER
    for _ in range(2):
        assert stacks.needs_no_op("gemm", product, TORCH, TORCH, *cublas)
        assert not stacks.closed("gemm", PROGRAM, TORCH, TORCH, *cublas)
        assert not stacks.closed("gemm", product, PROGRAM, TORCH, *cublas)
    assert not stacks.closed("gemm", product, "libcublas.so.13:cublasGemmBatchedEx", INNER)


def test_other_code_in_an_op_gains_nothing_from_the_list(stacks: Stacks) -> None:
    assert stacks.closed("kernel", PROGRAM, GEMM) and not stacks.closed_in_op(PROGRAM, GEMM)


def test_one_kernel_of_cublas_is_judged_by_each_call(stacks: Stacks) -> None:
    plain = "cublasGemmEx cublasSgemm_v2 cublasDgemv_v2_64 cublasScnrm2_v2".split()
    strided = "cublasGemmStridedBatchedEx cublasSgemmStridedBatched cublasLtMatmul".split()
    other = "cublasSgemmBatched cublasGemmBatchedEx cublasGemmGroupedBatchedEx cublasStrsm_v2".split()
    for entry in 2 * (plain + strided + other):
        assert stacks.closed("gemm", PROGRAM, f"libcublas.so.13:{entry}", INNER) == (entry in plain)
        assert stacks.closed("gemm", XLA, f"libcublas.so.13:{entry}", INNER) == (entry not in other)
    assert not stacks.closed("gemm", PROGRAM, "libcublas.so.13:cublasSgemmBatched", *[GEMM] * 150)
    assert not stacks.closed("gemm", PROGRAM, SOLVER, GEMM)


def test_cufft_is_known_only_while_the_driver_has_its_tables(stacks: Stacks) -> None:
    assert not stacks.is_served(7, FFT) and all(stacks.is_served(mib, PROGRAM) for mib in (7, 64))
    assert stacks.closed(PLAIN_FFT, FFT) and stacks.closed_in_op(TORCH, FFT)
    assert stacks.is_served(64, FFT)
    assert not stacks.closed(PLAIN_FFT, FFT) and not stacks.closed_in_op(TORCH, FFT)


def test_a_library_that_has_blocks_of_its_own_is_open(stacks: Stacks) -> None:
    linalg = "libtorch_cuda_linalg.so:f"
    assert stacks.is_served(1, TORCH, SOLVER, GEMM) and stacks.closed_in_op(TORCH, SOLVER, GEMM)
    assert stacks.is_served(1, TORCH, SOLVER, RUNTIME) and not stacks.closed_in_op(TORCH, SOLVER, GEMM)
    assert stacks.closed_in_op(linalg) and stacks.is_served(1, linalg) and not stacks.closed_in_op(linalg)
    assert all(stacks.closed_in_op(TORCH, *below) for below in ([], [GEMM], [CUDNN]))


def test_one_budget_leaves_the_launches_of_ops_closed(stacks: Stacks) -> None:
    ctypes.c_bool.in_dll(stacks.watch, "beside_adapter").value = True
    assert stacks.is_served(1, PROGRAM) and stacks.is_served(1, TORCH, GEMM)
    for own in (TORCH, "libc10_cuda.so:f", "libtorch_cuda_linalg.so:f"):
        assert not stacks.is_served(1, own, RUNTIME) and not stacks.is_served(64, own, RUNTIME)
    assert not any(stacks.is_served(16, TORCH, library) for library in (CUDNN, SOLVER, FFT))
    assert all(stacks.closed_in_op(TORCH, *below) for below in ([], [GEMM], [CUDNN], [SOLVER], [FFT]))
    assert stacks.is_served(17, TORCH, CUDNN) and not stacks.closed_in_op(TORCH, CUDNN)
    assert stacks.closed_in_op(TORCH)


def test_a_stack_is_unwound_once(stacks: Stacks) -> None:
    for outer in 3 * [[], [XLA], [XLA, XLA]]:
        assert stacks.call("comes_from", "libsolver.so", *outer, PROGRAM, GEMM, RUNTIME)
        assert not stacks.call("comes_from", "libsolver.so", *outer, XLA, GEMM, RUNTIME)
    assert stacks.judgements() == 2


def test_an_unload_makes_a_stack_new(stacks: Stacks) -> None:
    assert stacks.call("comes_from", "libsolver.so", PROGRAM)
    _ctypes.dlclose(stacks.libraries.pop(PROGRAM)._handle)
    assert not stacks.call("comes_from", "libsolver.so", TORCH)


def test_a_frame_of_varying_size(stacks: Stacks) -> None:
    draws = random.Random(0)
    assert stacks.closed_in_op(TORCH, CUDNN, INNER)
    for _ in range(500):
        ctypes.c_size_t.in_dll(stacks.libraries[CUDNN], "frame_bytes").value = 16 * draws.randrange(8)
        client, outer = draws.choice([TORCH, PROGRAM]), [XLA] * draws.randrange(4)
        assert stacks.closed_in_op(*outer, client, CUDNN, INNER) == (client == TORCH)


def test_a_library_that_passes_the_watch_is_noticed_once_it_is_loaded(stacks: Stacks) -> None:
    assert all(stacks.call("sees_all", "", PROGRAM) for _ in range(2))
    stacks.closed("", "libnvoptix.so.1:optixQueryFunctionTable")
    assert not any(stacks.call("sees_all", "", PROGRAM) for _ in range(2))
