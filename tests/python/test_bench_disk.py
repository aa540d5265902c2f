"""The disk's benchmark, with a stand-in for the processes that need a GPU."""

import importlib
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import pytest
from support import ROOT

GIB = 1 << 30
STAND_IN = """
import json, os, turns
job, peer, steps, budget = turns.wait_for_turn()
record = {"seconds": 0.1, "checksum": 1, "peak_live_bytes": 10 << 30, "peak_rss_bytes": 1 << 30}
if peer != "none":
    assert os.environ["OFFLOAD_HOST_BYTES"] == budget and os.path.isdir(os.environ["OFFLOAD_DIR"])
    record |= {"seconds": 6, "storage_read_bytes": 4 << 30, "checksum": 2}
elif int(budget):
    record |= {"seconds": 3, "bytes_from_disk": 3 << 30, "packed_raw_bytes": 4, "packed_bytes": 3}
    record |= {"packed_bytes": 4} if job == "state" else {}
    record |= {"bytes_to_disk": (job == "state") << 30, "peak_pinned_host_bytes": int(budget)}
print(*[json.dumps(record)] * int(steps), sep="\\n")
"""


@pytest.fixture
def disk(monkeypatch: pytest.MonkeyPatch) -> Any:
    monkeypatch.syspath_prepend(ROOT / "bench")
    return importlib.import_module("disk")


def test_the_probe_carries_its_bytes_and_leaves_no_file(disk: Any, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(disk.time, "perf_counter", iter([0, 2, 2, 3]).__next__)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        assert disk.disk_rates(Path(directory), 32 << 20) == {"write": 16 << 20, "read": 32 << 20}
        assert os.listdir(directory) == []


@pytest.mark.parametrize("peer", [True, False])
def test_each_run_is_set_against_the_disks_time(
    peer: bool, disk: Any, tmp_path: Path, monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]
) -> None:
    (script := tmp_path / "stand_in.py").write_text(STAND_IN)
    turn, path = disk.Turn, {"PYTHONPATH": str(ROOT / "bench")}
    monkeypatch.setattr(
        disk, "Turn", lambda _, _flags, env, timeout_s: turn(str(script), None, env | path, timeout_s)
    )
    monkeypatch.setattr(disk, "disk_rates", lambda *_: {"read": GIB, "write": GIB / 2})
    flags = ["--dir", str(tmp_path), "--out", str(tmp_path), *([] if peer else ["--no-peer"])]
    monkeypatch.setattr(sys, "argv", ["disk.py", *flags])
    assert not disk.main()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in capsys.readouterr().out.splitlines()]
    assert ["decode", "ebbtide", "3.000", "3.00", "0.00", "1.00", "1.50", "yes", "1.00", "3.00"] in rows
    assert (
        ["decode", "accelerate_disk", "6.000", "4.00", "0.00", "1.50", "", "no", "", "0.00"] in rows
    ) == peer
    assert ["state", "ebbtide", "3.000", "3.00", "1.00", "0.60", "0.40", "yes", "1.00", "4.00"] in rows
    assert len(json.loads((tmp_path / "disk.json").read_text())["runs"]) == 4 + peer
