"""With --check, any access that the watch and the op scopes miss is a fault."""

import pytest
from harness import Jobs, Worker

CHECK = "--check", "--budget", "1GiB"
EXACT = "foreach fused conv lstm gemm sampling linalg batched_solve grouped generate ddp".split()
# These add with atomics or tune themselves, so two runs with one allocator differ too.
TOLERANCES = {"attention": 2e-2, "misc": 1e-4, "compiled": 1e-2}


@pytest.fixture(scope="module")
def workers(module_jobs: Jobs) -> tuple[Worker, Worker]:
    return module_jobs.native("libraries"), module_jobs.ebbtide("libraries", *CHECK)


@pytest.mark.xdist_group("libraries")
@pytest.mark.parametrize("workload", [*TOLERANCES, *EXACT])
def test_workload_under_check(workers: tuple[Worker, Worker], workload: str) -> None:
    for worker in workers:
        worker.send("save", workload=workload)
    native, checked = [worker.receive() for worker in workers]
    difference = workers[0].call("difference", ours=checked.checked().value, theirs=native.checked().value)
    assert difference.value <= TOLERANCES.get(workload, 0)
    assert "cannot follow" not in checked.output, checked.output


def test_a_hidden_pointer_to_a_host_page_is_right(jobs: Jobs) -> None:
    outcome = jobs.ebbtide("hidden_pointers", "--budget", "1GiB").call("read", offloaded=True)
    assert outcome["hidden_host_bytes"] == 256 << 20
    assert outcome["total"] == 7 * 1024


def test_check_exposes_only_a_kernel_that_is_wrongly_declared(jobs: Jobs) -> None:
    undeclared = jobs.ebbtide("hidden_pointers", *CHECK)
    declared = jobs.ebbtide("hidden_pointers", *CHECK, "--closed-kernels", "other, copy_through_*")
    assert undeclared.call("read")["total"] == declared.call("read", pinned=True)["total"] == 7 * 1024
    outcome = declared.call_last("read")
    assert outcome.status != 0 and "illegal memory access" in outcome.output, outcome.output


def test_an_unknown_symbol_stops_moves(jobs: Jobs) -> None:
    outcome = jobs.ebbtide("driver_calls", "--budget", "1GiB").call("unknown_symbol")
    assert outcome["right"] and outcome["before"] == outcome["after"] == 256 << 20


def test_paging_outlives_a_destroyed_context(jobs: Jobs) -> None:
    outcome = jobs.ebbtide("driver_calls", "--budget", "1GiB").call("destroyed_context")
    assert outcome["right"] and outcome["bytes_to_host"] > 0
    assert "cannot follow" not in outcome.output, outcome.output
