"""Jobs that page to the disk give the same bits as resident ones, and leave nothing there."""

import os
import tempfile
from collections.abc import Iterator

import pytest
from harness import Jobs, Worker

MIB = 1 << 20
TIMEOUT_S = 240


@pytest.fixture
def directory() -> Iterator[str]:
    """pytest's own may be on a tmpfs."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as made:
        yield os.path.realpath(made)


def on_the_disk(jobs: Jobs, directory: str, *flags: str) -> Worker:
    budgets = "--budget", "320MiB", "--host-budget", "256MiB", "--disk-budget", "2GiB"
    return jobs.ebbtide("disk", *budgets, "--disk-dir", directory, *flags)


@pytest.mark.parametrize("case", ["decode", "training"])
def test_a_job_gives_the_same_bits_from_the_disk(jobs: Jobs, directory: str, case: str) -> None:
    workers = jobs.native("disk"), on_the_disk(jobs, directory)
    native, paged = (worker.call_last(case, timeout_s=TIMEOUT_S).checked() for worker in workers)
    assert paged["bits"] == native["bits"]
    assert min(paged["bytes_to_disk"], paged["bytes_from_disk"]) > 64 * MIB
    assert paged["peak_device_frame_bytes"] <= 320 * MIB and paged["peak_pinned_host_bytes"] <= 256 * MIB
    assert paged.output.count(f"without a name in {directory}") == 1
    (file,) = (name for name in paged["files"] if name.startswith(f"{directory}/"))
    assert file.endswith(" (deleted)") and os.listdir(directory) == []


def test_an_open_kernel_is_refused_by_name_and_the_job_goes_on(jobs: Jobs, directory: str) -> None:
    worker = on_the_disk(jobs, directory, "--no-packing")  # or its constant tensors would all stay in memory
    paged = worker.call_last("open_kernel", timeout_s=TIMEOUT_S).checked()
    assert paged.output.count("read_through_a_table was not run") == 1 and "--closed-kernels" in paged.output
    assert paged["bytes_from_disk"] > 0 and os.listdir(directory) == []
