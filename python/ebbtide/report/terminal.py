"""Reports and plans as text."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.progress_bar import ProgressBar
from rich.table import Table

from ..output.messages import printable
from . import caveats
from .analysis import Analysis, Row
from .names import readable

Column = tuple[str, str, Callable[[Any], Any]]

_STEPS_TO_SETTLE = 8
_KERNEL_LETTERS = 100


def _scaled(value: float, base: int, units: Sequence[str]) -> str:
    power = 0
    while abs(value) >= base and power < len(units) - 1:
        value, power = value / base, power + 1
    value = math.nextafter(value, math.inf)  # a half rounds up, as in the library's messages
    return f"{value:.{2 if power and value < 100 else 0}f} {units[power]}"


def _size(size_bytes: int) -> str:
    return _scaled(size_bytes, 1024, ("B", "KiB", "MiB", "GiB", "TiB"))


def _time(ns: int) -> str:
    return _scaled(ns, 1000, ("ns", "us", "ms", "s"))


def _name(name: str) -> str:
    return printable(name) or "(none)"


def _kernel(name: str) -> str:
    """A template's instance can have a name that fills the screen."""
    shown = _name(readable(name))
    return shown if len(shown) <= _KERNEL_LETTERS else f"{shown[: _KERNEL_LETTERS - 3]}..."


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit with status 1."""
        raise BrokenPipeError


def _console() -> Console:
    console = _Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 160
    return console


def _print_table(console: Console, title: str, columns: Sequence[Column], rows: Sequence[Row]) -> None:
    if not rows:
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for _, heading, show in columns:
        text = show in (_name, _kernel)
        table.add_column(heading, justify="left" if text else "right", overflow="fold", no_wrap=not text)
    for row in rows:
        table.add_row(*("-" if row.get(key) is None else show(row[key]) for key, _, show in columns))
    console.print(f"\n{title}", style="bold")
    console.print(table)


def _headlines(summary: Row) -> list[str]:
    peak, ops = summary["peak"], "ops" if summary["structured"] else "launches"
    where = f", in {_name(peak['name'])} ({peak['phase']})" if peak["name"] else ""
    where += f" of {_name(peak['module'])}" if peak["module"] else ""
    lines = [
        f"{_name(summary['file'])}: rank {summary['rank']}, device {summary['device']}, "
        f"{summary['ops']:,} {ops} in {_time(summary['duration_ns'])}",
        f"Peak: {_size(peak['live_bytes'])} live at {_time(peak['time_ns'])}{where}",
    ]
    if summary["peak_host_frame_bytes"]:
        lines.append(
            f"Paged: at most {_size(summary['peak_device_frame_bytes'])} on the device and "
            f"{_size(summary['peak_host_frame_bytes'])} on the host; during {ops}, "
            f"{_size(summary['bytes_to_host'])} went out, {_size(summary['bytes_to_device'])} came in, "
            f"and {_time(summary['stall_ns'])} were stalled"
        )
    for place, packed in summary["peak_packed"].items():
        lines.append(
            f"Packed on the {'host' if place == 'cpu' else 'device'}: at most "
            f"{_size(packed['raw_bytes'])}, in {_size(packed['bytes'])}"
        )
    if summary["peak_disk_bytes"]:
        lines.append(
            f"On the disk: at most {_size(summary['peak_disk_raw_bytes'])}, in a file of up to "
            f"{_size(summary['peak_disk_bytes'])}; {_size(summary['bytes_to_disk'])} were written, and "
            f"{_size(summary['bytes_from_disk'])} read"
        )
    if refused := summary["refused_bytes"]:
        lines.append(f"Out of memory: {len(refused)} refused, the last of {_size(refused[-1])}")
    if len(summary["devices"]) > 1:
        lines.append(f"The trace has devices {summary['devices']}; choose with --device.")
    if summary["simulated"]:
        lines.append("Recorded on the simulator, not on a GPU.")
    if not summary["complete"]:
        lines.append(caveats.CUT_OFF)
    return lines


def _print_peak(console: Console, peak: Row, group: str, title: str, label: Column, top: int) -> None:
    shares: list[Column] = [
        ("bytes", "size", _size),
        ("bytes", "share", lambda size_bytes: f"{size_bytes / peak['live_bytes']:.1%}"),
        ("blocks", "blocks", str),
    ]
    _print_table(console, f"The peak by {title}", [label, *shares], peak[f"by_{group}"][:top])


def print_report(analysis: Analysis, top: int) -> None:
    summary, console = analysis.summary(), _console()
    console.print("\n".join(_headlines(summary)), soft_wrap=True)
    calls: Column = ("calls", "calls", str)
    times: list[Column] = [("device_ns", "GPU time", _time)]
    times += [("stall_ns", "stalled", _time)] if summary["stall_ns"] else []
    if not summary["structured"]:
        _print_peak(console, summary["peak"], "size", "size of block", ("name", "block", _size), top)
        columns = [("name", "kernel", _kernel), calls, ("largest_use_bytes", "largest use", _size), *times]
        _print_table(console, "Heaviest kernels", columns, summary["by_op"][:top])
        return
    for group, title in [("kind", "kind"), ("op", "allocating op"), ("module", "allocating module")]:
        _print_peak(console, summary["peak"], group, title, ("name", group, _name), top)
    totals = [calls, ("rise_bytes", "largest rise", _size), ("allocated_bytes", "allocated", _size), *times]
    _print_table(console, "Heaviest ops", [("name", "op", _name), *totals], summary["by_op"][:top])
    _print_table(
        console, "Heaviest modules", [("module", "module", _name), *totals], summary["by_module"][:top]
    )


def print_plan(plan: Row) -> None:
    console, disk_bytes = _console(), plan["disk_budget_bytes"]
    and_disk = f" and {_size(disk_bytes)} on the disk" if disk_bytes else ""
    console.print(
        f"Peak live: {_size(plan['peak_live_bytes'])}\n"
        f"Smallest budget without paging: {_size(plan['resident_budget_bytes'])}\n"
        f"Smallest budget that works, with {_size(plan['host_budget_bytes'])} on the host{and_disk}: "
        f"{_size(plan['smallest_budget_bytes'])}\n"
        f"Recorded time of a {plan['unit']}: {_time(plan['recorded_ns'])}\n"
        f"Predicted without paging, from which the slowdown counts: {_time(plan['resident_ns'])}"
    )
    for line in caveats.of_plan(plan):
        console.print(line, soft_wrap=True)
    slowest = max(row["predicted_ns"] or 1 for row in plan["budgets"])
    packed_columns: list[Column] = [("bytes_packed", "packs", lambda count: "yes" if count else "no")]
    disk_columns: list[Column] = [
        ("peak_disk_bytes", "on the disk", _size),
        ("disk_read_bytes", "read", _size),
        ("disk_written_bytes", "written", _size),
    ]
    columns: list[Column] = [
        ("budget_bytes", "budget", _size),
        ("predicted_ns", f"{plan['unit']} time", _time),
        ("predicted_ns", "slowdown", lambda ns: f"{ns / max(plan['resident_ns'], 1):.2f}x"),
        ("peak_host_bytes", "host peak", _size),
        *(packed_columns if plan["packs_to"] < 1 else []),
        *(disk_columns if disk_bytes else []),
        ("predicted_ns", "", lambda ns: ProgressBar(total=slowest, completed=ns, width=24)),
    ]
    title = f"Predicted on the simulator, at {plan['link_bytes_per_s'] / 1e9:g} GB/s"
    _print_table(console, title, columns, plan["budgets"])
    if plan["packs_to"] < 1:
        console.print(f"Pages are taken to pack to {plan['packs_to']:#.2g} of their size.")
    else:
        console.print("Pages are taken not to pack. For a model in bf16, add --packs-to 0.71.")
    if disk_bytes:
        console.print(
            f"The disk is taken to read {plan['disk_read_bytes_per_s'] / 1e9:g} GB/s and to write "
            f"{plan['disk_write_bytes_per_s'] / 1e9:g} GB/s. "
            f"The bytes read and written are those of a {plan['unit']}.",
            soft_wrap=True,
        )
    if any(row["predicted_ns"] is None for row in plan["budgets"]):
        others = (
            ", the host and the disk together, or has a launch whose pages do not fit in memory"
            if disk_bytes
            else " and the host budget together"
        )
        console.print(f"A dash means that the job does not fit that budget{others}.", soft_wrap=True)
    if not plan["steps"]:
        console.print(
            "The trace marks no steps, so these are times of the whole run, pinning and learning included.",
            soft_wrap=True,
        )
    elif plan["steps"] < _STEPS_TO_SETTLE:
        console.print(
            f"The trace has {plan['steps']} steps, so these times include pinning and learning the pattern. "
            f"Trace {_STEPS_TO_SETTLE} or more for the steady state."
        )
    if plan["recorded_paging"]:
        console.print("The recorded run paged, so the times of its kernels may be too long.")
