"""Long paged jobs. EBBTIDE_SOAK_SECONDS=300 gives the full form, and EBBTIDE_SOAK_COPIES repeats each."""

import os

import pytest
from harness import Jobs

SECONDS = int(os.environ.get("EBBTIDE_SOAK_SECONDS", "10"))
pytestmark = pytest.mark.parametrize("_copy", range(int(os.environ.get("EBBTIDE_SOAK_COPIES", "1"))))


def test_changing_shapes_and_side_streams(jobs: Jobs, _copy: int) -> None:
    reference, subject = jobs.native("soak"), jobs.ebbtide("soak", "--budget", "384MiB")
    paged = subject.call("train", seconds=SECONDS, timeout_s=SECONDS + 60)
    native = reference.call("train", steps=paged["steps"], timeout_s=SECONDS + 60)
    print(paged.value)
    assert paged["weights"] == native["weights"]
    assert paged["bytes_to_device"] > 0
    assert paged["growth_bytes"] <= 128 << 20


def test_graphs_come_and_go(jobs: Jobs, _copy: int) -> None:
    paged = jobs.ebbtide("soak", "--budget", "160MiB").call("graphs", seconds=SECONDS, timeout_s=SECONDS + 60)
    print(paged.value)
    assert len(paged["left_bytes"]) == 1
    assert paged["growth_bytes"] <= 128 << 20
    assert "cannot follow" not in paged.output and "cannot free" not in paged.output, paged.output
