"""Packed pages give the same bits as raw and resident ones."""

import pytest
from harness import Jobs

TIMEOUT_S = 240


@pytest.mark.alone  # it packs only while it keeps the link busy
def test_a_model_gives_the_same_bits_packed(jobs: Jobs) -> None:
    """In 2 GiB some pages are packed on the host, and in 2.75 GiB all are on the card."""
    ways = [("2GiB", "--no-packing"), ("2GiB", "--check"), ("2GiB",), ("2.75GiB",)]
    workers = [jobs.native("packing")]
    workers += [jobs.ebbtide("packing", "--page-size", "32MiB", "--budget", *way) for way in ways]
    for worker in workers[:3]:  # these need not pack, so they can share the card
        worker.send("run", timeout_s=TIMEOUT_S)
    native, raw, checked = [worker.receive().checked() for worker in workers[:3]]
    packed = [worker.call_last("run", timeout_s=TIMEOUT_S).checked() for worker in workers[3:]]
    for paged in (raw, *packed, checked):
        print(paged.value, paged.output, sep="\n")
        assert paged["outputs"] == native["outputs"]
    assert raw["bytes_packed"] == 0
    for paged in packed:
        before_open_launch, after = paged["packed"]
        assert before_open_launch > 1 << 30
        assert after == 0
