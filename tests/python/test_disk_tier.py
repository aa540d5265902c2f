"""The disk tier as the commands and the package show it, with jobs on the simulator."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from support import BUILD, ebbtide, output, python, refusal

from ebbtide.errors import EbbtideError
from ebbtide.library import native
from ebbtide.report.trace import Event, read_trace

MIB = 1 << 20
BUDGETS = {"EBBTIDE_SIMULATE": "on", "EBBTIDE_BUDGET": "64MiB", "EBBTIDE_HOST_BUDGET": "100MiB"}
needs_tmpfs = pytest.mark.skipif(
    " /dev/shm tmpfs " not in Path("/proc/mounts").read_text(), reason="needs a tmpfs at /dev/shm"
)


@pytest.fixture
def directory(monkeypatch: pytest.MonkeyPatch) -> Iterator[Path]:
    """The working directory. pytest's own may be on a tmpfs."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as made:
        monkeypatch.chdir(made)
        yield Path.cwd()


@pytest.mark.parametrize("typed", ["a b", "./a b/", "~/a b", " ~/a b\r", "c/../a b"])
def test_a_job_gets_the_full_path(directory: Path, typed: str) -> None:
    words = f"--disk-dir={typed}", "--disk-budget", "8\xa0GiB", "printenv", "EBBTIDE_DISK_DIR"
    assert output("run", *words, "EBBTIDE_DISK_BUDGET", HOME=directory) == f"{directory}/a b\n8 GiB\n"
    assert os.listdir(directory) == []


def test_a_notebooks_kernel_gets_both_settings(directory: Path) -> None:
    output("jupyter", "--disk-budget", "8GiB", "--disk-dir", "pages", JUPYTER_DATA_DIR=directory)
    variables = json.loads(Path("kernels/ebbtide/kernel.json").read_text())["env"]
    assert (variables["EBBTIDE_DISK_BUDGET"], variables["EBBTIDE_DISK_DIR"]) == ("8GiB", f"{directory}/pages")


@needs_tmpfs
def test_a_tmpfs_is_refused_before_the_job_starts(monkeypatch: pytest.MonkeyPatch) -> None:
    reason = "/dev/shm/pages is on a tmpfs, which keeps its files in the host's memory"
    assert f"--disk-dir: {reason}" in refusal("run", "--disk-dir", "/dev/shm/pages", "echo", "ran")
    assert f"EBBTIDE_DISK_DIR: {reason}" in refusal("run", "echo", "ran", EBBTIDE_DISK_DIR="/dev/shm/pages")
    assert output("run", "--disk-budget", "0", "echo", "ran", EBBTIDE_DISK_DIR="/dev/shm/pages") == "ran\n"
    monkeypatch.chdir("/dev/shm")
    assert (
        reason
        in python("-c", "import ebbtide, pathlib; ebbtide.install(disk_dir=pathlib.Path('pages'))").stderr
    )


def test_bad_settings_are_named() -> None:
    assert '--disk-budget: "lots"' in refusal("run", "--disk-budget", "lots", "true")
    assert "write 8GB" in refusal("run", "--disk-budget", "8", "GB", "true")
    assert "Not a directory" in refusal("run", "--disk-dir", __file__, "true")
    assert "not a full path" in refusal("run", "true", EBBTIDE_DISK_DIR="pages")
    with pytest.raises(EbbtideError, match="needs a full path"):
        native.find_disk_dir("pages")
    assert '--disk-budget: "64" is 64 B' in refusal("plan", "trace", "--disk-budget", "64")
    assert '--disk-read: "500" is 500 bytes a second' in refusal("plan", "trace", "--disk-read", "500")
    assert "write 0.75GB" in refusal("plan", "trace", "--disk-write", "6Gbit/s")


@pytest.mark.parametrize(
    ("variables", "verdict", "text"),
    [
        ({}, "ok", "{}/ebbtide/disk, with "),
        ({"EBBTIDE_DISK_DIR": "/var/tmp", "EBBTIDE_HOST_BUDGET": "Auto"}, "ok", "/var/tmp, with "),
        ({"EBBTIDE_DISK_BUDGET": "0GB"}, "-", "the disk budget is 0"),
        ({"EBBTIDE_HOST_BUDGET": "8GiB"}, "-", "a host budget and no disk budget"),
        pytest.param({"XDG_CACHE_HOME": "/dev/shm"}, "-", "is on a tmpfs", marks=needs_tmpfs),
    ],
)
def test_the_doctor_says_where_pages_would_go(
    directory: Path, variables: dict[str, str], verdict: str, text: str
) -> None:
    program = "from ebbtide.cli import doctor; doctor._report_disk()"
    row = python("-c", program, **{"XDG_CACHE_HOME": directory} | variables).stdout
    assert row.split()[:2] == [verdict, "disk"] and text.format(directory) in row
    assert os.listdir(directory) == []


@pytest.mark.parametrize(
    ("budget", "gpus", "paged_mib"),
    [("auto", [0], 100), ("0", [0], 100), ("1GiB", [0], 100 + 960), ("1GiB", [1, 0], 100)],
)
def test_a_device_map_counts_only_a_stated_disk(
    directory: Path, budget: str, gpus: list[int], paged_mib: int
) -> None:
    """Of 1 GiB, a 32nd and 16 pages go to slots and buffers."""
    found = dict.fromkeys(gpus, 0) | {"cpu": 1024 * MIB}
    program = f"from ebbtide.pytorch import device_maps as m; print(*m._with_room_to_page({found}).values())"
    told = python("-c", program, **BUDGETS, EBBTIDE_DISK_BUDGET=budget, EBBTIDE_DISK_DIR=directory).stdout
    assert list(map(int, told.split()))[-2:] == [64 * MIB + int(0.9 * paged_mib * MIB), (1024 - 90) * MIB]


def test_the_counters_follow_the_file(directory: Path) -> None:
    program = """
import ctypes, json, ebbtide
library = ctypes.CDLL(str(ebbtide.library_path()))
library.ebb_enable_moves()
for _ in range(4):
    assert library.ebb_alloc(0, ctypes.c_size_t(64 << 20), None, ctypes.byref(ctypes.c_void_p())) == 0
print(json.dumps(vars(ebbtide.stats())))
"""
    Path("job.py").write_text(program)
    flags = "--disk-budget 1GiB --disk-dir pages --no-packing"  # packed, its zeros would all fit the memory
    ran = ebbtide("run", *flags.split(), "job.py", **BUDGETS)
    assert ran.stderr.count(f"without a name in {directory}/pages") == 1 and os.listdir("pages") == []
    stats = json.loads(ran.stdout)
    assert (256 - 164) * MIB <= stats["disk_raw_bytes"] < stats["disk_bytes"] <= stats["peak_disk_bytes"]
    assert 0 < stats["bytes_to_disk"] < stats["disk_raw_bytes"] and stats["bytes_from_disk"] == 0


def decode(path: Path, **variables: str) -> list[int]:
    """Reads 3200 MiB that pack to half. Gives the size of its file, and the bytes written and read."""
    limits = {"EBBTIDE_HOST_BUDGET": "512MiB", "EBBTIDE_DISK_BUDGET": "4GiB"}
    command = [BUILD / "tests" / "traced_job", path, "512MiB", "12", "decode", "0.5"]
    printed = subprocess.check_output(command, env=os.environ | limits | variables, stderr=subprocess.DEVNULL)
    return list(map(int, printed.split()[4:]))


def test_a_report_has_the_disks_figures(tmp_path: Path) -> None:
    file_bytes, written_bytes, read_bytes = decode(tmp_path / "t")
    summary = json.loads(output("report", tmp_path / "t", "--json"))
    assert (3200 - 2 * 1024) * MIB < summary["peak_disk_raw_bytes"] < summary["peak_disk_bytes"] == file_bytes
    # It allocates its weights before the first op, and reads ahead after the last.
    assert summary["bytes_to_disk"] < written_bytes
    assert summary["bytes_from_disk"] == pytest.approx(read_bytes, rel=0.01)
    assert f"in a file of up to {file_bytes / (1 << 30):.2f} GiB" in output("report", tmp_path / "t")
    assert {12, 13} == {Event.DISK, Event.DISK_TRAFFIC} <= set(read_trace(tmp_path / "t").events["kind"])

    decode(tmp_path / "window", EBBTIDE_TRACE_STEPS="10-11")
    window = json.loads(output("report", tmp_path / "window", "--json"))
    assert window["bytes_from_disk"] == pytest.approx(read_bytes / 6, rel=0.4)
    assert window["peak_disk_bytes"] > 0


def test_a_plan_predicts_with_the_disk_and_writes_no_file(tmp_path: Path) -> None:
    """The job trains in 200 MiB."""
    subprocess.run([BUILD / "tests" / "traced_job", trace := tmp_path / "t", "1GiB", "8"], check=True)
    assert json.loads(output("report", trace, "--json"))["peak_disk_bytes"] == 0
    words = "plan", trace, "--budget=64MiB", "--host-budget=64MiB", "--packs-to=0.5"
    rates = [[f"--disk-read={rate}MB", f"--disk-write={rate // 2}MB"] for rate in (100, 200)]
    without, slow, fast = (
        json.loads(output(*words, "--json", *more, HOME=tmp_path, XDG_CACHE_HOME=tmp_path))
        for more in ([], *(["--disk-budget=1GiB", *each] for each in rates))
    )
    assert without["budgets"][0]["predicted_ns"] is None and os.listdir(tmp_path) == ["t"]
    assert slow["smallest_budget_bytes"] < 64 * MIB < without["smallest_budget_bytes"]
    for plan, bytes_per_ns in (slow, 0.1), (fast, 0.2):
        (row,) = plan["budgets"]
        assert 72 * MIB < row["peak_disk_bytes"] < 256 * MIB and row["disk_written_bytes"] > 0
        disk_ns = (row["disk_read_bytes"] + 2 * row["disk_written_bytes"]) / bytes_per_ns
        assert row["predicted_ns"] == pytest.approx(disk_ns, rel=0.25)
    assert "The disk is taken to read 1.7 GB/s and to write 0.75 GB/s" in output(*words, "--disk-budget=1GiB")
