"""usage: present.py RESULTS.JSON. Turns what run.py measured into tables and a plot."""

import importlib.util
import json
import math
import statistics
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

GIB = 1 << 30
WARM_UP_STEPS = 3
Record = dict[str, Any]


def steady(run: Record, name: str) -> float:
    """The mean over the later half of the steps. A median would hide a stall that comes every few steps."""
    records = run["records"][len(run["records"]) // 2 :]
    return statistics.fmean(record.get(name, 0) for record in records) if records else float("nan")


def peak(run: Record, name: str) -> int:
    return max((record.get(name, 0) for record in run["records"]), default=0)


def _median_runs(results: Record) -> list[Record]:
    """Of the runs that repeat one another, the one with the median step. `spread` is their range of steps."""
    groups: dict[tuple[str, str, int | None], list[Record]] = {}
    for run in results["runs"]:
        groups.setdefault((run["job"], run["way"], run["budget_bytes"]), []).append(run)
    medians = []
    for runs in groups.values():
        runs.sort(key=lambda run: steady(run, "seconds"))
        ends = [steady(run, "seconds") for run in (runs[0], runs[-1])]
        failed = any(run["failed"] for run in runs)
        medians.append(runs[len(runs) // 2] | {"spread": ends if len(runs) > 1 else [], "failed": failed})
    return medians


def _resident(results: Record, job: str) -> Record | None:
    runs = (run for run in _median_runs(results) if (run["job"], run["way"]) == (job, "resident"))
    return next((run for run in runs if run["records"]), None)


def bound_seconds(resident: Record, link: Record, budget_bytes: float) -> float:
    """The resident step, or the time that the link needs for what does not fit, whichever is longer."""
    excess = max(0, peak(resident, "peak_live_bytes") - budget_bytes)
    on_link = 2 * excess / link["both"] if resident["trains"] else excess / link["inbound"]
    return max(steady(resident, "seconds"), on_link * resident["passes"])


def deviation(results: Record, run: Record) -> float:
    """The most that a step's checksum differs from the resident one, as a part of that."""
    resident = _resident(results, run["job"]) or {"records": []}
    parts = [
        abs(ours["checksum"] - theirs["checksum"]) / (abs(theirs["checksum"]) or 1)
        for ours, theirs in zip(run["records"], resident["records"], strict=False)
    ]
    return math.inf if any(map(math.isnan, parts)) else max(parts, default=0)


def _packed_to(run: Record) -> str:
    """The size of its packed pages over their raw size. Random weights should pack like real ones."""
    raw_bytes = steady(run, "packed_raw_bytes")
    return f"{steady(run, 'packed_bytes') / raw_bytes:.3f}" if raw_bytes > 0 else ""


def progress(run: Record) -> str:
    lines = [f"{run['job']} {run['way']}, {run['wall_seconds']:.0f} s in all"]
    columns = {"seconds": ("s", 1), "stall_ns": ("stalled s", 1e9)}
    columns |= {f"bytes_to_{place}": (f"to {place} GiB", GIB) for place in ("device", "host")}
    columns |= {f"{kind}_bytes": (f"{kind} GiB", GIB) for kind in ("unchanged", "in_place")}
    columns["bytes_unpacked"] = ("unpacked GiB", GIB)
    for name, (label, unit) in columns.items():
        if peak(run, name):
            values = " ".join(f"{record[name] / unit:.3f}" for record in run["records"][:20])
            lines.append(f"  {label:>14}: {values}")
    if share := _packed_to(run):
        lines.append(f"  {'packs to':>14}: {share}")
    return "\n".join(lines)


def table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    body = list(rows)
    lines = ["| " + " | ".join(row) + " |" for row in (headings, ["---"] * len(headings), *body)]
    return f"\n## {title}\n\n" + "\n".join(lines) + "\n" if body else ""


def _job_row(results: Record, run: Record) -> list[str]:
    resident, seconds = _resident(results, run["job"]), steady(run, "seconds")
    against = ["", "", ""]
    if resident and run["way"] != "resident":
        bound = bound_seconds(resident, results["link"], run["budget_bytes"] or float("inf"))
        differs = deviation(results, run)
        same = f"no, by {differs:.0e}" if differs else "yes" if run["records"] else "no"
        against = [f"{bound:.4f}", f"{seconds / bound:.3f}", same]
    host_bytes = peak(run, "peak_host_frame_bytes")
    return [
        run["job"],
        run["way"] + (" (failed)" if run["failed"] else ""),
        f"{peak(run, 'peak_live_bytes') / GIB:.1f}",
        f"{peak(run, 'peak_device_bytes') / GIB:.1f}",
        ", ".join(f"{record['seconds']:.2f}" for record in run["records"][:3]),
        f"{seconds:.4f}" + (" ({:.4f} to {:.4f})".format(*run["spread"]) if run["spread"] else ""),
        *against,
        *(
            f"{steady(run, name) / GIB:.2f}"
            for name in ("bytes_to_device", "bytes_to_host", "in_place_bytes")
        ),
        f"{peak(run, 'peak_pinned_host_bytes') / host_bytes:.2f}" if host_bytes else "",
        f"{steady(run, 'host_frame_bytes') / GIB:.2f}" if host_bytes else "",
        _packed_to(run),
    ]


def _suite_ratios(results: Record, run: Record, resident: Record) -> list[float | None]:
    """The step over the bound; over that with the offline optimum's bytes; and the plan over the step."""
    link, seconds, plan = results["link"], steady(run, "seconds"), run.get("plan")
    bound = bound_seconds(resident, link, run["budget_bytes"])
    if not plan:
        return [seconds / bound, None, None]
    least = 2 * plan["optimal_step_bytes_to_device"] / link["both"] if run["trains"] else 0
    planned = plan["predicted_step_ns"] * plan.get("parts", 1) / 1e9  # 0 if the trace has too few steps
    return [seconds / bound, seconds / max(bound, least), planned / seconds or None]


def _suite_rows(results: Record) -> Iterator[list[str]]:
    """The ordinary jobs at each part of their peaks, with their geometric mean and their worst."""
    by_part: dict[str, list[tuple[Record, Record]]] = {}
    for run in _median_runs(results):
        resident = _resident(results, run["job"])
        if run.get("ordinary") and run["way"] == "paged" and run["records"] and resident:
            part = f"{run['budget_bytes'] / peak(resident, 'peak_live_bytes'):.0%}"
            by_part.setdefault(part, []).append((run, resident))
    for part, pairs in by_part.items():
        rows = [_suite_ratios(results, run, resident) for run, resident in pairs]
        for (run, resident), ratios in zip(pairs, rows, strict=True):
            sizes = [f"{peak(resident, 'peak_live_bytes') / GIB:.1f}"]
            times = [f"{steady(each, 'seconds'):.3f}" for each in (resident, run)]
            yield [run["job"], part, *sizes, *times, *(f"{ratio:.2f}" if ratio else "" for ratio in ratios)]
        means, worst = [], []
        for column in ([ratio for ratio in column if ratio] for column in zip(*rows, strict=True)):
            count = f" (of {len(column)})" if len(column) < len(rows) else ""
            means.append(f"{statistics.geometric_mean(column):.2f}{count}" if column else "")
            worst.append(f"{max(column, key=lambda ratio: max(ratio, 1 / ratio)):.2f}" if column else "")
        yield [f"geometric mean of {len(rows)}", part, "", "", "", *means]
        yield ["worst", part, "", "", "", *worst]


def _peer_rows(results: Record) -> Iterator[list[str]]:
    """A peer need not keep to the budget, so its time means little without its memory."""
    runs = [run for run in _median_runs(results) if run["records"]]
    paged = {(run["job"], run["budget_bytes"]): run for run in runs if run["way"] == "paged"}
    for peer in runs:
        if ours := paged.get((peer["job"], peer.get("rival_budget_bytes"))):
            yield [
                peer["job"],
                f"{ours['budget_bytes'] / GIB:.1f}",
                f"{steady(ours, 'seconds'):.3f}",
                peer["way"],
                *(f"{peak(peer, name) / GIB:.1f}" for name in ("peak_live_bytes", "peak_device_bytes")),
                f"{steady(peer, 'seconds'):.3f}",
                f"{steady(peer, 'seconds') / steady(ours, 'seconds'):.2f}",
            ]


def _pair_rows(results: Record) -> Iterator[list[str]]:
    """Each step under Ebbtide is compared with the one that PyTorch's allocator took just before it."""
    runs = [run for run in results["runs"] if run.get("paired")]
    for resident, fits in zip(runs[::2], runs[1::2], strict=True):
        steps = list(zip(resident["records"], fits["records"], strict=False))[WARM_UP_STEPS:]
        ratios = [ours["seconds"] / theirs["seconds"] for theirs, ours in steps]
        if len(ratios) > 1:
            yield [fits["job"], *(f"{quartile:.3f}" for quartile in statistics.quantiles(ratios))]


def _by_way(title: str, records: Sequence[Record], name: str, digits: int) -> str:
    cells = {(record["case"], record["way"]): record[name] for record in records if name in record}
    cases, ways = (list(dict.fromkeys(key[part] for key in cells)) for part in (0, 1))
    rows = (
        [case, *(f"{cells[case, way]:.{digits}f}" if (case, way) in cells else "" for way in ways)]
        for case in cases
    )
    return table(title, ["case", *ways], rows)


def tables(results: Record) -> str:
    link = results["link"]
    rates = ", ".join(f"{link[name] / 1e9:.1f} {name}" for name in ("inbound", "outbound", "both"))
    headings = "job; way; live GiB; card GiB; first steps s; steady s; bound s; over bound; same outputs; "
    headings += "in GiB; out GiB; in place GiB; pinned over used; steady host GiB; packs to"
    directions, waits = ("plain_in", "move_in", "plain_out", "move_out"), ("small_in", "small_out")
    moves = (
        [
            str(move["bytes"] >> 20),
            *(f"{move[name] / 1e9:.1f}" for name in directions),
            *(f"{move[name] * 1e3:.2f}" for name in waits),
        ]
        for move in results["moves"]
    )
    tight = (
        [
            replay["case"],
            f"{replay['budget_bytes'] / replay['peak_live_bytes']:.3f}",
            *(str(replay[name]) for name in ("peak_host_bytes", "warm_remaps")),
            f"{replay['warm_remap_ns'] / 1e6:.1f}",
        ]
        for replay in results["tight"]
    )
    return (
        f"{link['card']}, PyTorch {link['torch']}. Link in GB/s: {rates}.\n"
        + table("Jobs", headings.split("; "), (_job_row(results, run) for run in _median_runs(results)))
        + table(
            "Ordinary jobs",
            "job; budget; P GiB; resident s; paged s; over bound; over optimum; plan over measured".split(
                "; "
            ),
            _suite_rows(results),
        )
        + table(
            "Peers",
            "job; budget GiB; paged s; peer; its live GiB; its card GiB; its s; peer over paged".split("; "),
            _peer_rows(results),
        )
        + table(
            "Fits over resident, step by step",
            ["job", "first quartile", "median", "third"],
            _pair_rows(results),
        )
        + table(
            "Explicit moves in GB/s, and ms for a small copy beside one",
            ["MiB", *(name.replace("_", " ") for name in directions + waits)],
            moves,
        )
        + _by_way("Nanoseconds for a warm call", results["allocation"], "ns_per_call", 0)
        + _by_way("Peak reserved over peak live", results["allocation"], "reserved_over_live", 3)
        + table(
            "A tight budget", ["case", "over peak live", "host bytes", "warm remaps", "ms in them"], tight
        )
    )


def plot(results: Record, path: Path) -> None:
    """Step time against device memory, a panel for each job that was paged."""
    runs = [run for run in _median_runs(results) if run["records"]]
    jobs = list(dict.fromkeys(run["job"] for run in runs if run["way"] == "paged"))
    if not jobs:
        return
    if not importlib.util.find_spec("matplotlib"):
        print("no plot: install matplotlib, and run present.py on results.json", file=sys.stderr)
        return
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    columns = min(len(jobs), 3)
    rows = -(-len(jobs) // columns)
    figure = Figure(figsize=(4.2 * columns, 3.3 * rows), layout="constrained")
    for number, job in enumerate(jobs, 1):
        axes = figure.add_subplot(
            rows, columns, number, title=job, xlabel="device GiB", ylabel="seconds a step"
        )
        for way in dict.fromkeys(run["way"] for run in runs if run["job"] == job and run["way"] != "fits"):
            points = sorted(
                ((run["budget_bytes"] or peak(run, "peak_live_bytes")) / GIB, steady(run, "seconds"))
                for run in runs
                if (run["job"], run["way"]) == (job, way)
            )
            axes.plot(*zip(*points, strict=True), marker="o", label="Ebbtide" if way == "paged" else way)
        if resident := _resident(results, job):
            budgets = [peak(resident, "peak_live_bytes") * part / 100 for part in range(25, 101)]
            bounds = [bound_seconds(resident, results["link"], budget) for budget in budgets]
            axes.plot([budget / GIB for budget in budgets], bounds, "--", color="gray", label="bound")
        axes.set_yscale("log")  # a peer may be ten times as slow
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
        axes.legend(frameon=False)
    figure.savefig(path, dpi=130)


if __name__ == "__main__":
    source = Path(sys.argv[1])
    measured = json.loads(source.read_text())
    print(tables(measured))
    plot(measured, source.with_name("step_time.png"))
