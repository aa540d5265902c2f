"""The paging policy on sequences of uses recorded on a GPU, against the offline optimum."""

import gzip
import json
import subprocess
from pathlib import Path

import pytest
from support import RECORDED_TRACES, REPLAY, environment, output


@pytest.mark.parametrize("link", ["48GB", "12GB"])
@pytest.mark.parametrize(
    ("job", "budget", "most_in", "most_out"),
    [
        ("decode", "8GiB", 1.05, 0.02),
        ("prefill", "8GiB", 1.6, 0.15),
        ("training", "15GiB", 1.12, 1.12),
        ("training_stale_pointers", "15GiB", 1.15, 1.15),
    ],
)
def test_bytes_moved_stay_near_the_optimum(
    job: str, budget: str, most_in: float, most_out: float, link: str
) -> None:
    trace = RECORDED_TRACES / f"{job}.trace.gz"
    command = [REPLAY, trace, "--predict", "--budget", budget, "--link", link, "--json"]
    step = json.loads(subprocess.run(command, env=environment(), capture_output=True, check=True).stdout)
    optimum = step["optimal_step_bytes_to_device"]
    assert 0.9 <= (step["step_bytes_to_device"] + step["step_in_place_bytes"]) / optimum <= most_in
    assert step["step_bytes_to_host"] / optimum <= most_out


def test_decoding_reads_only_what_the_memory_cannot_hold() -> None:
    """The trace sets each weight up twice, so some are written twice."""
    flags = "--predict --json --budget 3GiB --host-budget 3GiB --disk-budget 26GiB --packs-to 0.71"
    command = [REPLAY, RECORDED_TRACES / "decode.trace.gz", *flags.split()]
    run = json.loads(subprocess.run(command, env=environment(), capture_output=True, check=True).stdout)
    packed_bytes = 0.71 * run["peak_live_bytes"]
    assert run["step_bytes_from_disk"] <= 1.05 * (packed_bytes - 5.5 * 2**30)
    assert run["bytes_to_disk"] <= 1.15 * packed_bytes


@pytest.mark.parametrize("trace", sorted(RECORDED_TRACES.glob("*.gz")), ids=lambda path: path.name)
def test_the_summarys_estimate_is_near_the_time_that_a_step_lost(trace: Path) -> None:
    """At 60% of the peak, on a card with a quarter of the recorded one's speed and a slow link."""

    def replay(budget_bytes: int) -> dict[str, int]:
        flags = (
            f"--predict --whole-steps --json --link 12GB --slower 4 --host-budget 64G --budget {budget_bytes}"
        )
        done = subprocess.run(
            [REPLAY, trace, *flags.split()], env=environment(), capture_output=True, check=True
        )
        return json.loads(done.stdout)

    resident = replay(1 << 40)
    paged = replay(resident["peak_live_bytes"] * 6 // 10)
    lost_ns = paged["predicted_step_ns"] - resident["predicted_step_ns"]
    assert resident["step_lost_ns"] == 0
    assert paged["step_lost_ns"] == pytest.approx(lost_ns, abs=0.15 * paged["predicted_step_ns"])


@pytest.mark.parametrize(("job", "budget"), [("mixture_training", "5.6GiB"), ("flat_buffer", "5.25GiB")])
def test_workers_spare_allocations_most_remaps(job: str, budget: str) -> None:
    """The forward pass of each brings about 120 pages to life, and half of them have lost their frames."""
    command = [REPLAY, RECORDED_TRACES / f"{job}.trace.gz", "--predict", "--budget", budget, "--json"]
    step = json.loads(subprocess.run(command, env=environment(), capture_output=True, check=True).stdout)
    assert step["step_remaps"] <= 30


def test_a_plan_survives_a_budget_far_below_the_weights(tmp_path: Path) -> None:
    """If a clock outruns its fences, a page is unmapped under queued work in this part of the trace."""
    start = tmp_path / "start.trace"
    start.write_bytes(gzip.decompress((RECORDED_TRACES / "prefill.trace.gz").read_bytes())[:600_000])
    plan = json.loads(output("plan", start, "--budget", "256MiB", "--host-budget", "64GiB", "--json"))
    (row,) = plan["budgets"]
    assert row["peak_host_bytes"] >= plan["peak_live_bytes"] - row["budget_bytes"]
    assert row["bytes_to_device"] > plan["peak_live_bytes"] and row["predicted_ns"] > plan["resident_ns"]


@pytest.mark.parametrize("job", ["prefill", "convolutional", "default_adamw"])
def test_a_job_that_fits_stops_remapping(job: str) -> None:
    command = [REPLAY, RECORDED_TRACES / f"{job}.trace.gz", "--simulate", "--budget", "80GiB", "--json"]
    done = json.loads(subprocess.run(command, env=environment(), capture_output=True, check=True).stdout)
    assert done["warm_remaps"] == 0
    assert done["peak_reserved_bytes"] < 1.02 * done["peak_live_bytes"]
