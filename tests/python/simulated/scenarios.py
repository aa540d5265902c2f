"""usage: scenarios.py NAME [ARGUMENT]. The adapter in PyTorch, over the simulator and mock_runtime.c."""

import ctypes
import gc
import pickle
import sys
import time
from typing import Any

import pytest
import torch
import torch.utils.checkpoint

import ebbtide
from ebbtide.library import native
from ebbtide.pytorch import adapter, sampler, trace_hooks

MIB = 1 << 20


def block(size: int) -> torch.Tensor:
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def counters() -> None:
    assert torch.cuda.get_allocator_backend() == "ebbtide"
    small, large = block(1000), block(20 * MIB)
    stats = torch.cuda.memory_stats()
    assert stats["requested_bytes.all.current"] == 20 * MIB + 1000 == ebbtide.stats().live_bytes
    assert stats["allocated_bytes.small_pool.current"] == 1024
    assert torch.cuda.memory_allocated() == 20 * MIB + 1024 <= torch.cuda.memory_reserved()
    if torch.__version__ >= "2.9":
        assert torch.accelerator.memory_allocated() == 20 * MIB + 1024
    assert "Allocated memory" in torch.cuda.memory_summary()
    del small, large
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    assert torch.cuda.max_memory_allocated() == torch.cuda.max_memory_reserved() == 0
    assert torch.cuda.mem_get_info() == (64 * MIB, 64 * MIB)
    if torch.__version__ >= "2.10":
        assert torch.accelerator.get_memory_info() == (64 * MIB, 64 * MIB)
    with pytest.raises(RuntimeError, match="Invalid device argument 7"):
        torch.cuda.mem_get_info(7)


def room() -> None:
    """The sums by which programs size their caches agree while the job pages, and that much can be had."""
    with ebbtide.plain_allocations():
        held = [block(20 * MIB)]
    held += [block(8 * MIB) for _ in range(12)]
    free, total = torch.cuda.mem_get_info()
    reserved, allocated = torch.cuda.memory_reserved(), torch.cuda.memory_allocated()
    assert 16 * MIB <= free == free + reserved - allocated == total - reserved < 64 * MIB
    assert torch.cuda.max_memory_reserved() >= torch.cuda.max_memory_allocated() == 116 * MIB
    assert ebbtide.stats().device_frame_bytes == 64 * MIB
    held.append(block(free))
    assert torch.cuda.mem_get_info()[0] < free


def shortage() -> None:
    torch.cuda.init()
    seen = []
    torch._C._cuda_attach_out_of_memory_observer(lambda device, size, *_: seen.append((device, size)))
    for size in (200 * MIB, 1 << 60):
        with pytest.raises(torch.OutOfMemoryError, match="^CUDA out of memory"):
            block(size)
    assert seen == [(0, 200 * MIB), (0, 1 << 60)]
    with ebbtide.no_paging(), pytest.raises(torch.OutOfMemoryError):
        block(100 * MIB)
    assert ebbtide.host_bytes(block(100 * MIB)) >= 36 * MIB


def memory_fraction() -> None:
    torch.cuda.set_per_process_memory_fraction(32 * MIB / ebbtide.stats().card_bytes)
    assert ebbtide.stats().budget_bytes == 32 * MIB
    torch.cuda.set_per_process_memory_fraction(1.0)
    assert ebbtide.stats().budget_bytes == 64 * MIB


def history() -> None:
    torch.cuda.memory._record_memory_history(stacks="python")
    kept = block(3 * MIB)
    block(5000)
    snapshot = pickle.loads(pickle.dumps(torch.cuda.memory._snapshot()))
    actions = [entry["action"] for entry in snapshot["device_traces"][0]]
    assert actions == ["segment_map", "alloc", "segment_map", "alloc", "free_requested", "free_completed"]
    blocks = [block for segment in snapshot["segments"] for block in segment["blocks"]]
    (live,) = [block for block in blocks if block["state"] == "active_allocated"]
    assert (live["address"], live["frames"][0]["name"]) == (kept.data_ptr(), "block")
    assert "segments" in torch.cuda._memory_viz.segsum(snapshot)
    assert "<html" in torch.cuda._memory_viz.trace_plot(snapshot)

    block(20 * MIB)
    reserved = torch.cuda.memory_reserved()
    torch.cuda.empty_cache()
    trace = torch.cuda.memory._snapshot()["device_traces"][0]
    signs = {"segment_map": 1, "segment_unmap": -1}
    mapped = sum(signs.get(entry["action"], 0) * entry["size"] for entry in trace)
    assert mapped == torch.cuda.memory_reserved() < reserved


def pools() -> None:
    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        assert pool.use_count() == 2
        inside = block(3 * MIB)
    outside = block(3 * MIB)
    assert sum(segment["allocated_size"] for segment in pool.snapshot()) == inside.nbytes
    del pool, inside, outside
    gc.collect()
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() == 0


def checkpoints() -> None:
    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        tensors = [block(size) for size in (100, 3 * MIB, 700, 5 * MIB, 9000)]
    del tensors[1]
    addresses = {tensor.data_ptr() for tensor in tensors}
    checkpoint = torch._C._cuda_getCheckpointState(0, pool.id)
    del tensors
    with torch.cuda.use_mem_pool(pool):
        stale = block(7 * MIB)
    assert not torch._C._cuda_checkPoolLiveAllocations(0, pool.id, addresses)
    torch._C._cuda_setCheckpointPoolState(0, checkpoint, [stale.untyped_storage()._cdata], [])
    assert torch._C._cuda_checkPoolLiveAllocations(0, pool.id, addresses)
    for address in addresses:
        torch._C._cuda_cudaCachingAllocator_raw_delete(address)
    assert torch.cuda.memory_allocated() == 0


def plain_allocations() -> None:
    with ebbtide.plain_allocations():
        first, second = block(1000), block(1000)
    assert second.data_ptr() == first.data_ptr() + 1024
    assert not native.library().ebb_owns(first.data_ptr())
    assert (torch.cuda.memory_allocated(), torch.cuda.memory_reserved()) == (2048, 2 * MIB)
    del first, second
    assert torch.cuda.memory_reserved() == 0


def pool_allocator_outlives_its_owner() -> None:
    names = "ebbtide_adapter_plain_alloc", "ebbtide_adapter_plain_free"
    owner = torch.cuda.memory.CUDAPluggableAllocator(str(adapter.build()), *names)
    with torch.cuda.use_mem_pool(torch.cuda.MemPool(owner.allocator())):
        tensor = block(1000)
    del owner
    gc.collect()
    assert torch.cuda.memory_reserved() == 2 * MIB
    del tensor
    assert torch.cuda.memory_reserved() == 0


def explicit_paging() -> None:
    torch.cuda.init()
    assert ctypes.CDLL(str(ebbtide.library_path())).ebb_enable_moves() == 0  # nothing is ever launched
    with ebbtide.region("cache"):
        cache = block(16 * MIB)
    tensor = block(16 * MIB)
    ebbtide.offload(tensor)
    assert ebbtide.host_bytes([tensor, tensor[1:]]) == 16 * MIB
    ebbtide.prefetch(tensor, wait=True)
    ebbtide.sleep("cache")
    assert (ebbtide.host_bytes(tensor), ebbtide.host_bytes(cache)) == (0, 16 * MIB)
    ebbtide.wake("cache")
    ebbtide.pin(cache)
    with pytest.raises(ebbtide.EbbtideError):
        ebbtide.offload(cache)
    assert ebbtide.host_bytes(cache) == 0


def profiler() -> None:
    torch.cuda.init()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as run:
        kept = block(3 * MIB)
    assert kept.nbytes in [event.device_memory_usage for event in run.events()]


def op_scopes() -> None:
    torch.cuda.init()
    sampler.library().ebb_trace_start(None)
    trace_hooks.install()

    class Scratch(torch.nn.Module):
        def forward(self, tensor: torch.Tensor) -> torch.Tensor:
            with torch.profiler.record_function("a user's range"):
                return torch.empty_like(tensor.view(-1))

    tensor = block(MIB)
    sampler.label([tensor], sampler.Kind.PARAMETER)
    sampler.read()
    torch.nn.Sequential(Scratch())(tensor)
    (sample,), _ = sampler.read()
    assert (sample.name, sample.module) == (b"aten::empty_like", b"Sequential.0")
    assert (sample.model_bytes, sample.peak_non_model_bytes, sample.peak_live_bytes) == (MIB, MIB, 2 * MIB)


def runtime_tracer() -> None:
    """No kernel can run here, so the layers only allocate."""

    class Layer(torch.nn.Module):
        def __init__(self, factor: int) -> None:
            super().__init__()
            self.weight, self.factor = torch.nn.Parameter(block(4096), requires_grad=False), factor

        def forward(self, _inputs: object) -> torch.Tensor:
            return self.weight.new_empty(self.weight.shape[0] * self.factor)

    first, second = Layer(1), Layer(10)
    tracer = ebbtide.RuntimeMemTracer(torch.nn.Sequential(first, second, first))
    for _ in range(2):
        tracer(None)
        assert tracer.memstats().non_model_data_list("cuda") == [4096, 11 * 4096, 11 * 4096]
    assert tracer.memstats().max_overall_cuda == 13 * 4096
    assert tracer.memstats().param_used_step(first.weight) == [0, 2]
    assert list(map(id, tracer.parameters_in_runtime_order())) == [id(first.weight), id(second.weight)]


def stateful_tensors() -> None:
    from ebbtide import GST_MGR, StatefulTensor, TensorState

    GST_MGR.reset()
    on_card, on_host, empty = StatefulTensor(block(8)), StatefulTensor(torch.ones(15)), StatefulTensor(None)
    assert (GST_MGR.total_number, GST_MGR.total_mem) == (3, {"cpu": 60, "cuda": 8})
    on_card.trans_state(TensorState.COMPUTE)
    assert (
        GST_MGR.state_mem["cuda"][TensorState.COMPUTE]
        == 8
        == ebbtide.stats().state_mem["cuda"][TensorState.COMPUTE]
    )
    for illegal in (lambda: empty.trans_state(TensorState.HOLD), lambda: empty.move_to("cpu")):
        with pytest.raises(ebbtide.EbbtideError):
            illegal()
    empty.payload_relay(on_host)
    empty.payload_copy(torch.zeros(3, 5))
    assert (empty.state, on_host.state, empty.payload.sum()) == (TensorState.HOLD, TensorState.FREE, 0)
    del on_card
    assert (GST_MGR.total_number, GST_MGR.total_mem) == (2, {"cpu": 60, "cuda": 0})


def model_data() -> None:
    model = torch.nn.Linear(4, 4)
    model.register_buffer("ignored", torch.ones(100))
    model.tied = torch.nn.Parameter(model.weight.detach())
    tracer, optimizer = ebbtide.ModelDataTracer(), torch.optim.SGD(model.parameters(), momentum=0.9)
    tracer.register_model(model)
    tracer.register_optimizer(optimizer)
    assert tracer.cpu_usage == 80
    model(torch.ones(4)).sum().backward()
    optimizer.step()
    assert (tracer.cpu_usage, tracer.cuda_usage) == (240, 0)
    model.large = torch.nn.Parameter(block(100 * MIB), requires_grad=False)
    assert tracer.cuda_usage <= 64 * MIB and tracer.cpu_usage + tracer.cuda_usage == 100 * MIB + 240


def accumulation(update: str) -> None:
    """Six steps of three micro-batches. Step n allocates n MiB in each."""
    model = torch.nn.Sequential(torch.nn.Linear(4, 4))
    model.unused = torch.nn.Parameter(block(20 * MIB), requires_grad=False)
    optimizer = torch.optim.AdamW(model[0].parameters(), fused=update == "fused")
    step = (
        torch.compile(lambda: optimizer.step(), backend="aot_eager")
        if update == "compiled"
        else optimizer.step
    )
    for number in range(1, 7):
        for _ in range(3):
            model(torch.ones(4)).sum().backward()
            block(number * MIB)
        step()
        optimizer.zero_grad()


class _Keeps(torch.autograd.Function):
    """A layer that only allocates, and whose backward pass needs 4 MiB from the forward one."""

    @staticmethod
    def forward(context: Any, inputs: torch.Tensor, kept: torch.Tensor) -> torch.Tensor:
        context.save_for_backward(kept)
        return inputs.clone()

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        torch.empty_like(*context.saved_tensors)
        return gradient, None


def training(way: str) -> None:
    """Twelve groups of two layers. With checkpoints, each group still keeps 4 MiB."""
    torch.cuda.init()
    assert ctypes.CDLL(str(ebbtide.library_path())).ebb_enable_moves() == 0  # nothing is ever launched
    weight, sample, filler = torch.nn.Parameter(torch.ones(4)), block(4 * MIB), block(62 * MIB)
    optimizer = torch.optim.AdamW([weight])

    def group(inputs: torch.Tensor, _kept: torch.Tensor) -> torch.Tensor:
        return _Keeps.apply(_Keeps.apply(inputs, torch.empty_like(sample)), torch.empty_like(sample))

    def passes() -> None:
        outputs = weight
        for _ in range(12):
            if way == "checkpointed":
                outputs = torch.utils.checkpoint.checkpoint(
                    group, outputs, torch.empty_like(sample), use_reentrant=False, preserve_rng_state=False
                )
            else:
                outputs = group(outputs, sample)
        outputs.sum().backward()

    for _ in range(4):
        optimizer.step(passes if way == "closure" else passes())
    del filler


def oversized_op() -> None:
    """No kernel can run here, so the op has a use of its own, and sleeps in it."""

    class Use(ctypes.Structure):
        _fields_ = [
            ("struct_bytes", ctypes.c_size_t),
            ("stream", ctypes.c_void_p),
            ("kernel", ctypes.c_uint64),
            ("flags", ctypes.c_uint),
            ("ranges", ctypes.POINTER(native.Range)),
            ("range_count", ctypes.c_size_t),
            ("collect", ctypes.c_void_p),
            ("context", ctypes.c_void_p),
        ]

    def drain_stream() -> None:
        zeros = ctypes.c_void_p()
        assert library.ebb_alloc_zeroed(0, ctypes.c_size_t(512), None, ctypes.byref(zeros)) == 0
        assert library.ebb_free(zeros) == 0

    def product(left: torch.Tensor, _right: torch.Tensor) -> None:
        torch.empty_like(left[:1, :1])  # an inner op, which must not count
        use = ctypes.c_void_p()
        assert library.ebb_use_begin(ctypes.byref(Use(ctypes.sizeof(Use))), ctypes.byref(use)) == 0
        drain_stream()
        time.sleep(0.2)
        library.ebb_use_end(use)

    torch.cuda.init()
    library = ctypes.CDLL(str(ebbtide.library_path()))
    assert library.ebb_enable_moves() == 0
    ops = torch.library.Library("scenario", "DEF")
    ops.define("product(Tensor left, Tensor right) -> ()")
    ops.impl("product", product, "CUDA")
    left, right = block(96 * MIB).view(3072, -1), block(MIB).view(2, 32768, -1)
    for _ in range(5):
        torch.ops.scenario.product(left, right)


def device_map(directory: str) -> None:
    """A model of 100 MiB, in a budget of 64 and a host budget of 256."""
    sys.modules["torchvision"] = None  # under scripts/check-torch, it may be for another PyTorch
    from transformers import AutoModelForCausalLM, GPT2Config

    def load(**options: object) -> tuple[torch.nn.Module, set[str]]:
        model = AutoModelForCausalLM.from_pretrained(directory, device_map="auto", **options)
        return model, {weight.device.type for weight in model.parameters()}

    shape = GPT2Config(vocab_size=1000, n_positions=64, n_embd=512, n_layer=8, n_head=8)
    AutoModelForCausalLM.from_config(shape).save_pretrained(directory)
    assert load(max_memory={0: "40MiB", "cpu": "1GiB"})[1] != {"cuda"}  # the user's own limit stands
    gc.collect()
    first, second = load(), load()
    assert first[1] == second[1] == {"cuda"}
    assert ebbtide.host_bytes([first[0], second[0]]) > 128 * MIB
    assert ebbtide.stats().budget_bytes == 64 * MIB
    assert load()[1] != {"cuda"}  # both budgets are nearly full, so accelerate keeps the rest


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
