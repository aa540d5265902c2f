"""Measures Ebbtide beside its peers and the link, and writes results.json, results.md and a plot."""

import argparse
import contextlib
import dataclasses
import itertools
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import present
from turns import Turn, prepare, take

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("EBBTIDE_BUILD_DIR", HERE.parent / "build"))
GIB = 1 << 30


@dataclasses.dataclass(frozen=True)
class Job:
    trains: bool
    budget: float | None  # bytes; up to 1, a part of the resident peak; None for a job that only fits
    peers: tuple[str, ...] = ()
    steps: int = 10
    sweep: tuple[float, ...] = ()  # further budgets, for the plot
    pairs: int = 0  # for a job bound by the host: of runs with and without Ebbtide that take steps by turns
    passes: float = 1  # over the weights in a step; of a mixture, over the part that a token uses
    warm_up_steps: int = 0  # for a job that compiles: not measured, and taken by its runs side by side
    tolerance: float | None = None  # if checksums differ from the resident ones by more, the suite fails
    script: str = "jobs.py"


def _ordinary(trains: bool, peer: str | None, passes: float = 1, warm_up_steps: int = 0) -> Job:
    peers = (peer,) if peer else ()
    return Job(trains, 0.6, peers, 8 if trains else 4, (0.85,), passes=passes, warm_up_steps=warm_up_steps)


# Two jobs have no peer. Under accelerate transformers does not compile, and FSDP2 undoes a flat buffer.
NEW_TOKENS = 12  # as in ordinary.py, which this process does not import
SUITE = {
    "generate": _ordinary(False, "accelerate", NEW_TOKENS),
    "generate_batch": _ordinary(False, "accelerate", NEW_TOKENS),
    "generate_compiled": _ordinary(False, None, NEW_TOKENS, warm_up_steps=2),
    "mixture_generate": _ordinary(False, "accelerate", NEW_TOKENS * 4 / 64),
    "mixture_training": _ordinary(True, "fsdp2"),
    "trainer": _ordinary(True, "checkpointing"),
    "default_adamw": _ordinary(True, "fsdp2"),
    "compiled_training": _ordinary(True, "fsdp2", warm_up_steps=2),
    "convolutional": _ordinary(True, "checkpointing"),
    "flat_buffer": _ordinary(True, None),
}

# `batching` has more requests than its cache holds, so it passes at least twice over each new token.
# The backward pass of attention adds in no fixed order, which moves the loss of `qlora_long` a little.
PROGRAMS = {
    "diffusion": Job(False, 0.45, ("group_offloading", "model_offloading"), 5, (0.75,), tolerance=0),
    "qlora_long": Job(True, 0.6, ("checkpointing", "activation_offloading"), 7, tolerance=5e-4),
    "batching": Job(False, 0.6, ("accelerate",), 4, passes=2 * NEW_TOKENS, tolerance=0),
    "llama_cpp": Job(False, 0.6, ("partial_offload",), 1, tolerance=0, script="llamacpp.py"),
}
SMALL = SUITE | PROGRAMS  # these can load side by side

JOBS = SMALL | {
    "decode": Job(False, 8 * GIB, ("accelerate",), steps=20, sweep=(0.85, 0.4), pairs=3),
    "decode_compiled": Job(False, 8 * GIB, steps=20, pairs=1),
    "prefill": Job(False, 8 * GIB, steps=6),
    "state": Job(True, 15 * GIB, ("fsdp2",), sweep=(0.85, 0.68, 0.35)),
    "state_default": Job(True, 15 * GIB, steps=6),
    "state_varlen": Job(True, 15 * GIB, steps=20),
    "activations": Job(True, 0.9, ("checkpointing",)),
    "full_fine_tune": Job(True, 1 / 1.25, ("checkpointing",), steps=8),
    "long_lora": Job(True, 1 / 1.25, ("checkpointing",), steps=8),
    "liger": Job(True, 0.6, steps=8, warm_up_steps=1),
    "own_triton": Job(True, 0.6, steps=8, warm_up_steps=1),
    "qlora": Job(True, 0.6, steps=8),
    "embedding": Job(False, 2 * GIB, steps=12),
    "large_product": Job(False, GIB, steps=6, tolerance=0),
    "host_bound": Job(False, 2 * GIB, steps=150, tolerance=0),
    "launch_bound": Job(True, None, pairs=3),
    "sampler": Job(True, None, ("profiler",), steps=20),
}
WAYS = ("resident", "fits", "traced", "paged", "peer")
MICROBENCHMARKS = ("moves", "allocation", "tight")
TIGHT_SHARE = 1.03
PAIR_STEPS, PEER_STEPS = 60, 4
TIMEOUTS_TO_START = 4  # for the imports, and for compiling


class Machine(NamedTuple):
    """The link's GB/s one way and both ways, and how many times as long as recorded a kernel takes."""

    link: float
    both_ways: float
    slower: float = 1


class Run(NamedTuple):
    """One process, or rivals that take their steps by turns."""

    rank: int  # lower ones come first, so that a time limit costs the figures that matter least
    name: str
    budget: float | None  # as in Job
    turns: dict[str, Turn]  # by way


def replay(trace: Path, *flags: str, timeout_s: float | None = None) -> dict[str, Any]:
    command = [BUILD / "bench" / "ebb-replay", trace, "--json", *flags]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=timeout_s).stdout)


def predict(
    trace: Path, budget_bytes: float, machine: Machine, timeout_s: float | None = None, packs_to: float = 1
) -> dict[str, Any]:
    """What a trace promises in that budget, on the timed simulator."""
    flags = f"--predict --whole-steps --budget {budget_bytes:.0f} --host-budget 256GiB --packs-to {packs_to}"
    flags += f" --link {machine.link * 1e9:.0f} --both-ways {machine.both_ways * 1e9:.0f}"
    return replay(trace, *flags.split(), "--slower", str(machine.slower), timeout_s=timeout_s)


def parts_of_step(name: str, plan: Mapping[str, int]) -> int:
    """How many steps of its trace make one step of the job. A trace of `generate` has one for each token."""
    return NEW_TOKENS if name in SUITE and not SUITE[name].trains and plan["steps"] > NEW_TOKENS else 1


def replay_tightly(trace: Path) -> dict[str, Any]:
    """A trace on the GPU in little more than its peak. The simulator only finds that peak."""
    budget_bytes = int(replay(trace, "--simulate")["peak_live_bytes"] * TIGHT_SHARE)
    return {"case": trace.name.split(".")[0], **replay(trace, "--budget", str(budget_bytes))}


class Suite:
    """Starts the processes of all runs at once. The plan_* methods return what is then to be done."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.flags = options.flags.split()
        self.results: dict[str, Any] = {"command": sys.argv, "runs": []} | {
            name: [] for name in MICROBENCHMARKS
        }
        self.waiting: list[Turn] = []
        self.peaks: dict[str, int] = {}
        self.started = time.monotonic()
        self.skipped = False

    def start(self, script: str, flags: Sequence[str] | None, env: Mapping[str, str] = {}) -> Turn:
        self.waiting.append(Turn(script, flags, env, self.options.timeout))
        return self.waiting[-1]

    def save(self) -> None:
        """A kill at any moment leaves a whole file."""
        self.results["wall_seconds"] = time.monotonic() - self.started
        draft = self.options.out / "results.json.new"
        draft.write_text(json.dumps(self.results, indent=1))
        draft.replace(self.options.out / "results.json")
        (self.options.out / "results.md").write_text(present.tables(self.results))

    def trace_of(self, name: str) -> Path:
        return self.options.out / f"{name}.trace"

    def plan_job(self, name: str) -> list[Run]:
        job, ways = JOBS[name], self.options.ways
        budgets = (self.options.budgets or [job.budget, *job.sweep]) if job.budget else []
        runs: list[tuple[int, float | None, dict[str, list[str] | None]]] = []
        if "paged" in ways:
            runs += [(4 if index else 0, each, {"paged": self.flags}) for index, each in enumerate(budgets)]
        if "peer" in ways:
            runs += [(1, budgets[0] if budgets else None, {peer: None}) for peer in job.peers]
        if "traced" in ways and (name == "sampler" or name in SUITE):
            self.trace_of(name).unlink(missing_ok=True)  # or the new one would get another name
            runs.append((2, None, {"traced": [*self.flags, "--trace", str(self.trace_of(name))]}))
        unpaged: dict[str, list[str] | None] = {}
        if "resident" in ways or any(budget and budget <= 1 for _, budget, _ in runs):
            unpaged["resident"] = None
        if "fits" in ways:
            unpaged["fits"] = self.flags
        groups = [unpaged] * job.pairs or [{way: flags} for way, flags in unpaged.items()]
        runs[:0] = [(0 if "resident" in group else 3, None, group) for group in groups if group]
        env = {"LLAMA_COMPLETION": str(self.options.llama_cpp), "GGUF_FILE": str(self.options.gguf)}
        return [
            Run(rank, name, budget, {way: self.start(job.script, flags, env) for way, flags in group.items()})
            for rank, budget, group in runs
        ]

    def budget_bytes(self, run: Run) -> int:
        """0 if it has no budget, or if the resident run that it depends on has failed."""
        budget = run.budget or 0
        return int(budget if budget > 1 else budget * self.peaks.get(run.name, 0))

    def arguments(self, run: Run) -> list[object]:
        job = JOBS[run.name]
        steps = PAIR_STEPS if len(run.turns) > 1 else job.steps
        peer = next((way for way in run.turns if way in job.peers), "none")
        if peer != "none":  # a step of offloaded `generate` takes seconds
            steps = max(job.steps // 2, 1) if run.name in SMALL else PEER_STEPS
        return [run.name, peer, self.options.steps or steps, self.budget_bytes(run), job.warm_up_steps]

    def may_begin(self, run: Run, timeouts: int = 1) -> bool:
        """Also gives it so many timeouts, or the time that is left."""
        left_s = self.started + self.options.time_limit - time.monotonic()
        for turn in run.turns.values():
            turn.timeout_s = min(timeouts * self.options.timeout, left_s)
        return left_s > 0 and (not run.budget or self.budget_bytes(run) > 0)

    def load(self, runs: Sequence[Run]) -> None:
        """Lets them build their models side by side, and compile them."""
        ready = [
            run
            for run in runs
            if self.may_begin(run, TIMEOUTS_TO_START if JOBS[run.name].warm_up_steps else 1)
        ]
        prepare({turn: self.arguments(run) for run in ready for turn in run.turns.values()})

    def measure(self, run: Run) -> None:
        job, budget_bytes = JOBS[run.name], self.budget_bytes(run) or None
        if not self.may_begin(run):
            print(f"{run.name} {' and '.join(run.turns)}: skipped", flush=True)
            self.skipped = True
            return
        outcomes = take(list(run.turns.values()), *self.arguments(run))
        for way, outcome in zip(run.turns, outcomes, strict=True):
            outcome |= {"job": run.name, "way": way, "trains": job.trains, "passes": job.passes}
            outcome |= {"paired": len(run.turns) > 1, "ordinary": run.name in SUITE}
            outcome["budget_bytes"] = budget_bytes if way == "paged" else None
            if way in job.peers:
                outcome["rival_budget_bytes"] = budget_bytes
            if way == "resident":
                self.peaks[run.name] = present.peak(outcome, "peak_live_bytes")
            self.results["runs"].append(outcome)
            print(f"{time.monotonic() - self.started:4.0f} s: {present.progress(outcome)}", flush=True)
        self.save()

    def measure_all(self, runs: Sequence[Run]) -> None:
        """In groups that load side by side. Only the ordinary jobs and the programs are small enough."""
        left = list(runs)
        while left:
            unmeasured = {run.name for run in left if "resident" in run.turns}
            ready = [run for run in left if not (run.budget and run.name in unmeasured)]
            small = list(itertools.takewhile(lambda run: run.name in SMALL, ready))
            group = small[: self.options.together] or ready[:1]
            if len(group) > 1:
                self.load(group)
            for run in group:
                self.measure(run)
                left.remove(run)

    def add_plans(self) -> None:
        """Replays take CPUs, so they wait until nothing is being measured."""
        runs, link = self.results["runs"], self.results["link"]
        traced = {run["job"] for run in runs if run["way"] == "traced" and not run["failed"]}
        machine = Machine(link["inbound"] / 1e9, max(link["inbound"], link["both"]) / 1e9)

        def add_plan(run: dict[str, Any]) -> None:
            try:
                plan = predict(self.trace_of(run["job"]), run["budget_bytes"], machine, self.options.timeout)
                run["plan"] = plan | {"parts": parts_of_step(run["job"], plan)}
            except (subprocess.SubprocessError, OSError) as error:
                print(f"{run['job']} has no plan: {error}", file=sys.stderr)

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as workers:
            list(workers.map(add_plan, [run for run in runs if run["budget_bytes"] and run["job"] in traced]))
        self.save()

    def differences(self) -> list[str]:
        """A line for each run under Ebbtide that must give the resident results, and has not."""
        lines = []
        for run in self.results["runs"]:
            job, part = JOBS[run["job"]], present.deviation(self.results, run)
            if job.tolerance is not None and run["way"] in ("fits", "paged") and part > job.tolerance:
                lines.append(f"{run['job']} {run['way']} differs from the resident run by {part:.0e}")
        return lines

    def plan_moves(self) -> Callable[[], None]:
        turn = self.start("moves.py", ["--budget", "8GiB", *self.flags])
        return lambda: self.results["moves"].extend(take([turn])[0]["records"])

    def plan_allocation(self) -> Callable[[], None]:
        settings = {
            "native": "",
            "expandable": "expandable_segments:True",
            "cudaMallocAsync": "backend:cudaMallocAsync",
        }
        turns = {
            way: self.start("allocation.py", None, {"PYTORCH_CUDA_ALLOC_CONF": setting})
            for way, setting in settings.items()
        }
        turns["ebbtide"] = self.start("allocation.py", self.flags)
        return lambda: self.results["allocation"].extend(
            {"way": way} | record
            for way, outcome in zip(turns, take(list(turns.values()), *self.options.traces), strict=True)
            for record in outcome["records"]
        )

    def plan_tight(self) -> Callable[[], None]:
        return lambda: self.results["tight"].extend(map(replay_tightly, self.options.traces))

    def run(self) -> None:
        link = self.start("moves.py", None)
        names = self.options.names
        runs = [run for name in names if name in JOBS for run in self.plan_job(name)]
        others = [getattr(self, f"plan_{name}")() for name in names if name not in JOBS]
        # Runs with no budget compile while the other processes start. They give the budgets, and fill the
        # compiler's cache for the rest. A run that has warmed up holds device memory, so it measures first.
        compiled = [run for run in runs if JOBS[run.name].warm_up_steps]
        first = [run for run in compiled if not run.budget]
        second = [run for run in compiled if run not in first]
        self.load(first)
        for turn in self.waiting:
            turn.await_imports(self.started + TIMEOUTS_TO_START * self.options.timeout)
        if not (rates := take([link])[0]["records"]):
            sys.exit("cannot measure the link. The benchmarks need PyTorch and an NVIDIA GPU.")
        self.results["link"] = rates[0]
        for run in first:
            self.measure(run)
        self.load(second)
        for run in second:
            self.measure(run)
        self.measure_all(sorted((run for run in runs if run not in compiled), key=lambda run: run.rank))
        self.add_plans()
        for other in others:
            other()
            self.save()

    def close(self) -> None:
        for turn in self.waiting:
            turn.close()


def parse_options() -> argparse.Namespace:
    everything = [*MICROBENCHMARKS, *JOBS]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    groups = {"ordinary": list(SUITE), "programs": list(PROGRAMS)}
    add("names", nargs="*", metavar="NAME", help=f"of {', '.join([*groups, *everything])} (default: all)")
    add(
        "--ways",
        nargs="+",
        choices=WAYS,
        default=WAYS,
        help="fits and paged are Ebbtide without and with a budget",
    )
    add(
        "--budgets",
        nargs="+",
        type=float,
        metavar="PART",
        help="parts of the resident peak, such as 0.9 0.7 0.5",
    )
    add("--steps", type=int, help="steps of each run; the later half is the steady state")
    add("--flags", default="", help="more flags for `ebbtide run`: --flags='--page-size 32MiB'")
    add("--traces", nargs="+", type=Path, default=sorted((HERE.parent / "traces").glob("*.gz")))
    add(
        "--timeout",
        type=int,
        default=300,
        metavar="SECONDS",
        help=f"for each run, or each round of one. Imports and compiling get {TIMEOUTS_TO_START} of these",
    )
    add(
        "--time-limit",
        type=float,
        default=float("inf"),
        metavar="SECONDS",
        help="after this, no job runs any more. Further budgets are the last to run, and traces before them",
    )
    add(
        "--together",
        type=int,
        default=1,
        metavar="RUNS",
        help="small jobs that load side by side, in up to 8 GiB each. Loading times then mean little",
    )
    add("--llama-cpp", type=Path, metavar="PROGRAM", help="llama-completion, from a build with CUDA")
    add("--gguf", type=Path, metavar="FILE", help="the model for llama.cpp; random_gguf.py writes one")
    add("--out", type=Path, default=HERE.parent / "build" / "bench-results")
    options = parser.parse_args()
    paths = {"--llama-cpp": options.llama_cpp, "--gguf": options.gguf}
    if "llama_cpp" in options.names or any(paths.values()):
        if missing := [flag for flag, path in paths.items() if not (path and path.is_file())]:
            parser.error(f"llama_cpp needs the path of a file after {' and '.join(missing)}")
        options.llama_cpp = options.llama_cpp.absolute()  # or a bare name would be sought on PATH
    options.names = [each for name in options.names for each in groups.get(name, [name])]
    if unknown := set(options.names) - set(everything):
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    options.names = options.names or everything
    if "llama_cpp" in options.names and not options.llama_cpp:
        print("llama_cpp is left out, for want of --llama-cpp and --gguf", file=sys.stderr)
        options.names = [name for name in options.names if name != "llama_cpp"]
    return options


def main() -> int:
    options = parse_options()
    options.out.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(Suite(options)) as suite:
        suite.run()
    print(present.tables(suite.results))
    present.plot(suite.results, options.out / "step_time.png")
    for line in (differences := suite.differences()):
        print(line, file=sys.stderr)
    return suite.skipped or bool(differences) or any(turn.failed for turn in suite.waiting)


if __name__ == "__main__":
    sys.exit(main())
