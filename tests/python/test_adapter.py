"""The adapter builds against the installed PyTorch, and serves it on the simulator."""

import importlib.util
import json
import re
import shutil
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, ebbtide, output, python, refusal, require_torch, require_torch_headers

from ebbtide.pytorch import adapter, toolchain
from ebbtide.report.trace import Event, read_trace

SUPPORT = Path(__file__).parent / "simulated"
MANUAL_EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "pytorch.md").read_text(), re.DOTALL)
SCENARIOS = """counters room shortage memory_fraction history pools checkpoints plain_allocations
    explicit_paging profiler op_scopes runtime_tracer stateful_tensors model_data
    pool_allocator_outlives_its_owner""".split()


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    """A build is slow, so these tests share the one that the first of them makes."""
    directory = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EBBTIDE_CACHE_DIR", str(directory))
        yield directory


def test_ranks_that_start_together_share_one_build(cache: Path, tmp_path: Path) -> None:
    require_torch_headers()
    shutil.rmtree(cache)
    with ThreadPoolExecutor() as ranks:
        results = list(ranks.map(lambda _: ebbtide("build-adapter"), range(3)))
    assert [result.returncode for result in results] == [0, 0, 0], results[0].stderr
    assert sum("building the adapter" in result.stderr for result in results) == 1

    copy = shutil.copytree(cache, tmp_path / "copied")
    without_compiler = ebbtide("build-adapter", EBBTIDE_CACHE_DIR=copy, CXX="no-such-compiler")
    assert Path(without_compiler.stdout.strip()).parent == copy


@pytest.mark.parametrize(
    ("version", "cuda", "compiler", "advice"),
    [
        ("2.7.1", "'12.6'", "c++", "too old"),
        ("2.11.0+cpu", "None", "c++", "Install a CUDA build"),
        ("2.11.0", "'13.0'", "no-such-compiler", "apt install g++"),
        ("2.11.0", "'13.0'", "'c++", "CXX is not a command"),
        ("9.0.0", "'13.0'", "false", "upgrade it"),
    ],
)
def test_a_failed_build_says_what_to_do(
    tmp_path: Path, version: str, cuda: str, compiler: str, advice: str
) -> None:
    package = tmp_path / "torch"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "version.py").write_text(f"__version__ = '{version}'\ncuda: str = {cuda}\n")
    result = ebbtide("build-adapter", PYTHONPATH=tmp_path, EBBTIDE_CACHE_DIR=tmp_path, CXX=compiler)
    assert result.returncode == 2 and advice in result.stderr, result.stderr


def test_an_adapter_serves_one_commit_of_pytorch_and_one_major_version_of_cuda() -> None:
    def name(version: str, cuda: str, commit: str) -> str:
        return adapter.file_name(toolchain.Torch(Path(version), version, cuda, commit))

    built = name("2.9.1+cu128", "12.8", "a")
    assert built == name("2.9.1+cu126", "12.6", "a") == name("2.9.1", "12.8", "a")
    assert built not in (name("2.9.1+cu130", "13.0", "a"), name("2.9.1+cu128", "12.8", "b"))


def test_the_scripts_and_the_package_support_the_same_releases() -> None:
    listed = subprocess.check_output(ROOT / "scripts" / "torch-releases", text=True).split()
    minors = sorted({int(release.split(".")[1]) for release in listed})
    assert minors == list(range(adapter.OLDEST_TORCH[1], adapter.NEWEST_TORCH[1] + 1))


@pytest.fixture(scope="module")
def mock_runtime(tmp_path_factory: pytest.TempPathFactory) -> Path:
    require_torch()
    library = tmp_path_factory.mktemp("runtime") / "mock_runtime.so"
    flags = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"]
    subprocess.run(["cc", *flags, SUPPORT / "mock_runtime.c", "-o", library], check=True)
    return library


@pytest.mark.parametrize("name", SCENARIOS)
def test_on_the_simulator(mock_runtime: Path, name: str) -> None:
    budgets = "--budget", "64MiB", "--host-budget", "128MiB"
    result = ebbtide(
        "run", *budgets, SUPPORT / "scenarios.py", name, LD_PRELOAD=mock_runtime, EBBTIDE_SIMULATE="on"
    )
    assert result.returncode == 0, result.stderr


def test_an_automatic_device_map_puts_a_large_model_on_ebbtide(mock_runtime: Path, tmp_path: Path) -> None:
    if not all(map(importlib.util.find_spec, ("accelerate", "transformers"))):
        pytest.skip("needs transformers and accelerate")
    words = "--budget", "64MiB", "--host-budget", "256MiB", SUPPORT / "scenarios.py", "device_map", tmp_path
    offline = {"HF_HUB_OFFLINE": "1", "USE_HUB_KERNELS": "NO"}
    result = ebbtide("run", *words, LD_PRELOAD=mock_runtime, EBBTIDE_SIMULATE="on", **offline)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("way", ["plain", "closure", "checkpointed"])
def test_checkpointing_is_advised_only_to_a_job_without_it(mock_runtime: Path, way: str) -> None:
    words = "--budget", "64MiB", SUPPORT / "scenarios.py", "training", way
    result = ebbtide("run", *words, LD_PRELOAD=mock_runtime, EBBTIDE_SIMULATE="on")
    assert result.returncode == 0 and "would fit" in result.stderr, result.stderr
    assert ("use gradient checkpointing" in result.stderr) == (way != "checkpointed"), result.stderr
    assert "fused" not in result.stderr


def test_the_summary_has_the_shapes_of_an_op_that_exceeds_the_budget(mock_runtime: Path) -> None:
    words = "--budget", "64MiB", SUPPORT / "scenarios.py", "oversized_op"
    result = ebbtide("run", *words, LD_PRELOAD=mock_runtime, EBBTIDE_SIMULATE="on")
    assert result.returncode == 0, result.stderr
    assert "ebbtide: scenario::product on [3072, 32768], [2, 32768, 16] lost about" in result.stderr
    assert "in 5 launches, because its operands of 97.00 MiB did not fit" in result.stderr


def trace_accumulation(runtime: Path, path: Path, update: str, *flags: str) -> str:
    words = "--trace", path, *flags, SUPPORT / "scenarios.py", "accumulation", update
    result = ebbtide("run", *words, LD_PRELOAD=runtime, EBBTIDE_SIMULATE="on")
    assert result.returncode == 0, result.stderr
    return result.stderr


def mebibytes_by_step(path: Path) -> list[list[int]]:
    """What was allocated after each mark of a step."""
    events = read_trace(path).events
    steps = np.split(events, np.flatnonzero(events["kind"] == Event.STEP))[1:]
    return [(step["value"][step["kind"] == Event.ALLOC] >> 20).tolist() for step in steps]


@pytest.mark.parametrize("update", ["plain", "fused", "compiled"])
def test_a_step_lasts_until_the_update(mock_runtime: Path, tmp_path: Path, update: str) -> None:
    trace_accumulation(mock_runtime, tmp_path / "job.trace", update)
    assert mebibytes_by_step(tmp_path / "job.trace") == [[number] * 3 for number in range(1, 7)]


@pytest.mark.parametrize(
    ("window", "expected"), [("2 - 3\r", [[2] * 3, [3] * 3, []]), ("5-", [[5] * 3, [6] * 3])]
)
def test_a_window_has_its_steps_and_what_was_live_before(
    mock_runtime: Path, tmp_path: Path, window: str, expected: list[list[int]]
) -> None:
    trace_accumulation(mock_runtime, tmp_path / "job.trace", "plain", "--trace-steps", window)
    assert mebibytes_by_step(tmp_path / "job.trace") == expected
    summary = json.loads(output("report", tmp_path / "job.trace", "--json"))
    assert summary["complete"]
    assert summary["peak"]["by_kind"][0] == {"name": "parameters", "bytes": 20 << 20, "blocks": 1}


def test_a_window_that_never_comes_is_mentioned(mock_runtime: Path, tmp_path: Path) -> None:
    said = trace_accumulation(mock_runtime, tmp_path / "job.trace", "plain", "--trace-steps", "7")
    assert "begin at step 7, and the job took 6" in said and not list(tmp_path.iterdir())


@pytest.mark.parametrize("window", ["0-3", "5-2", "-3", "1,5", "1..5", "ten"])
def test_a_bad_window_is_refused(tmp_path: Path, window: str) -> None:
    said = refusal("run", "--trace", tmp_path / "job.trace", f"--trace-steps={window}", "--", "true")
    assert "--trace-steps" in said and "such as 100-110" in said


def test_a_window_needs_a_file() -> None:
    assert "needs --trace" in refusal("run", "--trace-steps", "1-2", "--", "true")


@pytest.mark.parametrize(
    ("setting", "scenario"),
    [
        ("backend:cudaMallocAsync", "history"),
        ("max_split_size_mb:64, backend:native", "history"),
        ("unknown_to_pytorch:1", "counters"),
    ],
)
def test_a_leftover_setting_does_no_harm(mock_runtime: Path, setting: str, scenario: str) -> None:
    variables = {"LD_PRELOAD": mock_runtime, "EBBTIDE_SIMULATE": "on", "PYTORCH_CUDA_ALLOC_CONF": setting}
    result = ebbtide("run", "--budget", "64MiB", SUPPORT / "scenarios.py", scenario, **variables)
    assert result.returncode == 0, result.stderr


def test_a_bad_memory_fraction_is_named(mock_runtime: Path) -> None:
    if toolchain.find_torch().release < (2, 10):
        pytest.skip("PyTorch has no such setting yet")
    setting = {"PYTORCH_CUDA_ALLOC_CONF": "per_process_memory_fraction:1.1"}
    result = ebbtide(
        "run", SUPPORT / "scenarios.py", "counters", LD_PRELOAD=mock_runtime, EBBTIDE_SIMULATE="on", **setting
    )
    assert result.returncode == 1 and "per_process_memory_fraction is invalid" in result.stderr


@pytest.mark.parametrize(
    ("variable", "keywords", "total_mib"),
    [(" On\r", "", 192), ("FALSE", "", 64), ("on", "count_host='off'", 64), ("", "count_host=True", 192)],
)
def test_count_host_is_a_switch_like_the_others(
    mock_runtime: Path, variable: str, keywords: str, total_mib: int
) -> None:
    program = (
        f"import ebbtide; ebbtide.install('64M', '128M', {keywords}); print(ebbtide.mem_get_info()[1] >> 20)"
    )
    result = python(
        "-c", program, LD_PRELOAD=mock_runtime, EBBTIDE_SIMULATE="on", EBBTIDE_COUNT_HOST=variable
    )
    assert result.stdout == f"{total_mib}\n", result.stderr


def test_a_named_device_is_not_taken_for_the_first() -> None:
    require_torch()
    result = python("-c", "import ebbtide; ebbtide.stats('cuda:7')", EBBTIDE_SIMULATE="on")
    assert "EbbtideError" in result.stderr and "device 7" in result.stderr, result.stderr


def test_the_doctors_job_leaves_the_users_trace_alone(mock_runtime: Path, tmp_path: Path) -> None:
    """It starts the library, and then fails at its first kernel."""
    program = "from ebbtide.cli import doctor; doctor._check_gpu()"
    result = python(
        "-c", program, LD_PRELOAD=mock_runtime, EBBTIDE_SIMULATE="on", EBBTIDE_TRACE=tmp_path / "job"
    )
    assert result.stdout.startswith("FAILED card"), result.stderr
    assert not list(tmp_path.iterdir())


def test_installing_does_not_start_cuda() -> None:
    require_torch()
    program = """
import sys, ebbtide
assert "torch" not in sys.modules
ebbtide.install(budget="1GiB")
import torch
print(torch.cuda.get_allocator_backend(), torch.cuda.is_initialized(), torch.ones(2).sum().item())
"""
    result = python("-c", program)
    assert result.stdout == "ebbtide False 2.0\n", result.stderr


@pytest.mark.parametrize("example", MANUAL_EXAMPLES, ids=range(len(MANUAL_EXAMPLES)))
def test_the_manuals_examples_that_launch_nothing(mock_runtime: Path, example: str) -> None:
    result = python("-c", example, LD_PRELOAD=mock_runtime, EBBTIDE_SIMULATE="on", EBBTIDE_HOST_BUDGET="1GiB")
    assert result.returncode == 0, result.stderr
