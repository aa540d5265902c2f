"""Programs that size themselves from the memory they find, and others that want the card too."""

import pytest
from harness import Jobs, Worker, require

MIB = 1 << 20


@pytest.fixture(scope="module")
def worker(module_jobs: Jobs) -> Worker:
    return module_jobs.ebbtide("limits", "--budget", "400MiB")


@pytest.mark.xdist_group("limits")
def test_mem_get_info_tells_the_budget(worker: Worker) -> None:
    assert worker.call("memory_info").value == [400 * MIB, 400 * MIB]


@pytest.mark.xdist_group("limits")
@pytest.mark.parametrize("library", ["accelerate", "lightning"])
def test_a_batch_size_finder_stops_at_the_budget(worker: Worker, library: str) -> None:
    require(library)
    assert 200 <= worker.call(f"{library}_finder").value <= 400


@pytest.mark.xdist_group("limits")
def test_a_dying_pool_gives_back_its_own_memory_and_no_other(worker: Worker) -> None:
    worker.call("dying_pool")


@pytest.mark.xdist_group("limits")
def test_the_result_of_a_dead_graph_keeps_only_its_page(worker: Worker) -> None:
    reserved = worker.call("repeated_captures").value
    assert reserved[-1] - reserved[0] <= (len(reserved) - 1) * 2 * MIB


@pytest.mark.xdist_group("limits")
def test_the_history_follows_the_segments(worker: Worker) -> None:
    worker.call("segment_history")


def test_a_memory_fraction_covers_every_pool(jobs: Jobs) -> None:
    setting = {"PYTORCH_CUDA_ALLOC_CONF": "per_process_memory_fraction:0.125"}
    limited = jobs.ebbtide("limits", "--page-size", "2MiB", env=setting)
    assert limited.call("budget_after_allocating").value == [0.125, pytest.approx(0.125, rel=0.01)]
    limited.call("lending_pool")


def test_counting_the_host_keeps_a_large_model_on_the_device(jobs: Jobs) -> None:
    require("accelerate")
    outcome = jobs.ebbtide("limits", "--budget", "128MiB", "--count-host").call("device_map")
    assert outcome["devices"] == ["cuda"]
    assert outcome["live_host_bytes"] > 0


@pytest.mark.alone
def test_another_process_and_another_library_take_the_card(jobs: Jobs) -> None:
    assert jobs.ebbtide("limits").call("crowded_card")["bytes_to_host"] > 0
