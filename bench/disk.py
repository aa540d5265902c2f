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


class Run:
    """Its process starts at once, and does its imports while other runs take their turns."""

    def __init__(
        self,
        job: str,
        way: str,
        budget_bytes: int,
        flags: Sequence[str] | None,
        env: Mapping[str, str],
        timeout_s: float,
    ) -> None:
        self._about = {"job": job, "way": way, "budget_bytes": budget_bytes}
        self._peer = way if env else "none"
        self._turn = Turn("jobs.py", flags, env, timeout_s)

    def measure(self, steps: int) -> Record:
        count = steps if self._peer == "none" else min(steps, PEER_STEPS)
        (outcome,) = take([self._turn], self._about["job"], self._peer, count, self._about["budget_bytes"])
        return outcome | self._about

    def close(self) -> None:
        self._turn.close()


def start_paged_runs(resident: Record, options: argparse.Namespace, stack: contextlib.ExitStack) -> list[Run]:
    """The resident run gives the peak."""

    def start(way: str, flags: Sequence[str] | None, env: Mapping[str, str]) -> Run:
        return stack.enter_context(
            contextlib.closing(Run(job, way, budget_bytes, flags, env, options.timeout))
        )

    if resident["failed"]:
        return []
    job, peak_bytes = resident["job"], peak(resident, "peak_live_bytes")
    budget_bytes = DECODE_BUDGET_BYTES if job == "decode" else int(TRAINING_SHARE * peak_bytes)
    flags = [f"--host-budget={budget_bytes}", f"--disk-budget={2 * peak_bytes}", f"--disk-dir={options.dir}"]
    runs = [start("ebbtide", flags, {})]
    if job == "decode" and not options.no_peer:
        offload = stack.enter_context(tempfile.TemporaryDirectory(dir=options.dir))
        runs.append(
            start("accelerate_disk", None, {"OFFLOAD_DIR": offload, "OFFLOAD_HOST_BYTES": str(budget_bytes)})
        )
    return runs


def overflow_bytes(run: Record, resident: Record) -> float:
    """The packed bytes that a step must read, at the share to which this run's pages packed."""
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
    written_bytes, rewrites = steady(run, "bytes_to_disk"), run["job"] == "state"
    return [
        run["job"],
        run["way"],
        f"{seconds:.3f}",
        f"{read_bytes / GIB:.2f}",
        f"{written_bytes / GIB:.2f}",
        over(read_bytes / rates["read"] + written_bytes / rates["write"]),
        over(overflow_bytes(run, resident) * (1 / rates["read"] + rewrites / rates["write"])),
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
    add("--no-peer", action="store_true", help="leave out accelerate, which takes longest")
    add("--dir", type=Path, default=Path("/var/tmp"), help="on the disk to measure")
    add("--timeout", type=int, default=600, metavar="SECONDS", help="for each run")
    add("--out", type=Path, default=HERE.parent / "build" / "bench-results")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    runs: list[Record] = []
    with contextlib.ExitStack() as stack:
        started = [
            stack.enter_context(contextlib.closing(Run(job, "resident", 0, None, {}, options.timeout)))
            for job in options.jobs
        ]
        residents = [run.measure(options.steps) for run in started]
        paged = [start_paged_runs(resident, options, stack) for resident in residents]
        rates = disk_rates(options.dir, PROBE_BYTES)  # their imports come from the page cache by now
        title = f"A disk that reads {rates['read'] / 1e9:.2f} GB/s and writes {rates['write'] / 1e9:.2f} GB/s"
        for resident, others in zip(residents, paged, strict=True):
            runs += (measured := [resident, *(run.measure(options.steps) for run in others)])
            (options.out / "disk.json").write_text(json.dumps({"rates": rates, "runs": runs}, indent=1))
            print(table(title, HEADINGS, (row(run, resident, rates) for run in measured)), flush=True)
    return any(run["failed"] for run in runs)


if __name__ == "__main__":
    sys.exit(main())
