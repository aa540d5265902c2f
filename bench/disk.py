"""Measures jobs that outgrow the card and the host, beside accelerate and the disk's own rates."""

import argparse
import contextlib
import json
import mmap
import os
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from present import GIB, Record, peak, steady, table
from turns import HERE, Turn, take

DECODE_BUDGET_BYTES = 3 * GIB  # on the card, and again on the host
TRAINING_SHARE = 0.4  # of the peak, in each of the two, which leaves a fifth for the disk
WORKING_BYTES = GIB // 2  # of the two budgets, that are allowed to hold no packed pages
PROBE_BYTES, BLOCK_BYTES, THREADS = 4 * GIB, 16 << 20, 4
PEER_STEPS = 3  # it has nothing to learn
HEADINGS = (
    "job, way, step s, read GiB, written GiB, over the traffic's time, over the overflow's time, same bits, "
    "peak RSS GiB, pinned GiB"
).split(", ")


def disk_rates(directory: Path, size_bytes: int) -> dict[str, float]:
    """Bytes a second with direct I/O, a few blocks at a time, in a file whose space has been set aside."""

    def rate(transfer: Callable[[int, list[mmap.mmap], int], int], fd: int) -> float:
        def carry(first: int) -> int:
            offsets = range(first * BLOCK_BYTES, size_bytes, THREADS * BLOCK_BYTES)
            return sum(transfer(fd, [buffers[first]], offset) for offset in offsets)

        started = time.perf_counter()
        with ThreadPoolExecutor(THREADS) as threads:
            return sum(threads.map(carry, range(THREADS))) / (time.perf_counter() - started)

    buffers = [mmap.mmap(-1, BLOCK_BYTES) for _ in range(THREADS)]
    for buffer in buffers:
        buffer.write(os.urandom(BLOCK_BYTES))  # some drives compress
    with tempfile.NamedTemporaryFile(dir=directory) as named:
        with open(os.open(named.name, os.O_RDWR | os.O_DIRECT), "rb", buffering=0) as file:
            os.posix_fallocate(file.fileno(), 0, size_bytes)
            return {"write": rate(os.pwritev, file.fileno()), "read": rate(os.preadv, file.fileno())}


def measure(job: str, directory: Path, steps: int, timeout_s: float) -> list[Record]:
    """The resident run comes first, and gives the peak."""

    def run(way: str, flags: Sequence[str] | None, budget_bytes: int, env: Mapping[str, str] = {}) -> Record:
        with contextlib.closing(Turn("jobs.py", flags, env, timeout_s)) as turn:
            peer, count = (way, min(steps, PEER_STEPS)) if env else ("none", steps)
            (outcome,) = take([turn], job, peer, count, budget_bytes)
        return outcome | {"job": job, "way": way, "budget_bytes": budget_bytes}

    resident = run("resident", None, 0)
    if resident["failed"]:
        return [resident]
    peak_bytes = peak(resident, "peak_live_bytes")
    budget_bytes = DECODE_BUDGET_BYTES if job == "decode" else int(TRAINING_SHARE * peak_bytes)
    flags = [f"--host-budget={budget_bytes}", f"--disk-budget={2 * peak_bytes}", f"--disk-dir={directory}"]
    runs = [resident, run("ebbtide", flags, budget_bytes)]
    if job == "decode":
        with tempfile.TemporaryDirectory(dir=directory) as offload:
            env = {"OFFLOAD_DIR": offload, "OFFLOAD_HOST_BYTES": str(budget_bytes)}
            runs.append(run("accelerate_disk", None, budget_bytes, env))
    return runs


def overflow_bytes(run: Record, resident: Record) -> float:
    """The packed bytes that a step of decoding must read, at the share to which this run's pages packed."""
    raw_bytes = steady(run, "packed_raw_bytes")
    packs_to = steady(run, "packed_bytes") / raw_bytes if raw_bytes else 0
    return max(packs_to * peak(resident, "peak_live_bytes") - 2 * run["budget_bytes"] + WORKING_BYTES, 0)


def row(run: Record, resident: Record, rates: Mapping[str, float]) -> list[str]:
    def over(disk_seconds: float) -> str:
        return f"{seconds / disk_seconds:.2f}" if disk_seconds else ""

    def checksums(of: Record) -> list[float]:
        return [record["checksum"] for record in of["records"][: len(run["records"])]]

    if run["failed"]:
        return [run["job"], run["way"], "failed", *[""] * (len(HEADINGS) - 3)]
    seconds, ours = steady(run, "seconds"), run["way"] == "ebbtide"
    read_bytes = steady(run, "bytes_from_disk" if ours else "storage_read_bytes")
    written_bytes = steady(run, "bytes_to_disk")
    return [
        run["job"],
        run["way"],
        f"{seconds:.3f}",
        f"{read_bytes / GIB:.2f}",
        f"{written_bytes / GIB:.2f}",
        over(read_bytes / rates["read"] + written_bytes / rates["write"]),
        over(overflow_bytes(run, resident) / rates["read"] if run["job"] == "decode" else 0),
        "yes" if checksums(run) == checksums(resident) else "no",
        # The peer's peak is that of its loading, when the whole model passes through the host.
        "" if run["way"] == "accelerate_disk" else f"{peak(run, 'peak_rss_bytes') / GIB:.2f}",
        f"{peak(run, 'peak_pinned_host_bytes') / GIB:.2f}",
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--jobs", nargs="+", choices=("decode", "state"), default=("decode", "state"))
    add("--steps", type=int, default=8, help="of each run; the later half is the steady state")
    add("--dir", type=Path, default=Path("/var/tmp"), help="on the disk to measure")
    add("--timeout", type=int, default=600, metavar="SECONDS", help="for each run")
    add("--out", type=Path, default=HERE.parent / "build" / "bench-results")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    rates = disk_rates(options.dir, PROBE_BYTES)
    title = f"A disk that reads {rates['read'] / 1e9:.2f} GB/s and writes {rates['write'] / 1e9:.2f} GB/s"
    runs: list[Record] = []
    for job in options.jobs:
        runs += (measured := measure(job, options.dir, options.steps, options.timeout))
        (options.out / "disk.json").write_text(json.dumps({"rates": rates, "runs": runs}, indent=1))
        print(table(title, HEADINGS, (row(run, measured[0], rates) for run in measured)), flush=True)
    return any(run["failed"] for run in runs)


if __name__ == "__main__":
    sys.exit(main())
