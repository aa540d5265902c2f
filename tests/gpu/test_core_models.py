"""Unchanged models give the same results in less memory than they need."""

import pytest
from harness import Jobs, require

MIB = 1 << 20


@pytest.mark.alone
def test_a_billion_parameters_train_in_half_their_peak(jobs: Jobs) -> None:
    reference, subject = jobs.native("models"), jobs.ebbtide("models", "--host-budget", "32GiB")
    native = reference.call_last("train_billion").checked()
    budget = native["peak_bytes"] // 2
    paged = subject.call_last("train_billion", budget=budget).checked()
    print(native.value, paged.value, paged.output, sep="\n")
    assert native["parameters"] >= 10**9
    assert (paged["losses"], paged["weights"]) == (native["losses"], native["weights"])
    assert paged["peak_device_frame_bytes"] <= budget
    assert paged["card_peak_bytes"] <= budget + native["context_bytes"] + 128 * MIB
    assert paged["bytes_to_device"] > 0


def test_generate_with_a_budget_below_the_weights(jobs: Jobs) -> None:
    reference, subject = jobs.native("models"), jobs.ebbtide("models")
    native = reference.call("generate")
    paged = subject.call("generate", budget=native["weight_bytes"] * 2 // 3)
    assert paged["tokens"] == native["tokens"]
    assert paged["peak_device_frame_bytes"] < native["weight_bytes"]


def test_ops_pause_until_a_kernel_needs_one(jobs: Jobs) -> None:
    reference, subject = jobs.native("models"), jobs.ebbtide("models", "--budget", "1GiB")
    native, paged = (job.call("train_and_then_solve") for job in (reference, subject))
    assert paged["losses"] == pytest.approx(native["losses"], rel=2e-3)
    assert paged["inverses"] == native["inverses"]
    trained, first, second = paged["opened"]
    assert trained < first == second


def test_an_automatic_device_map_pages(jobs: Jobs) -> None:
    require("accelerate")
    reference, subject = jobs.native("models"), jobs.ebbtide("models", "--budget", "256MiB")
    directory = str(jobs.directory / "model")
    reference.call("save_llama", directory=directory)
    native, paged = (
        job.call("generate_with_device_map", directory=directory) for job in (reference, subject)
    )
    assert (paged["tokens"], paged["places"]) == (native["tokens"], ["cuda"])
    assert paged["peak_device_frame_bytes"] <= paged["budget_bytes"] == 256 * MIB < paged["weight_bytes"]


def test_small_gpt2_at_every_budget(jobs: Jobs) -> None:
    subjects = [jobs.ebbtide("models") for _ in range(3)]
    native = jobs.native("models").call("small_gpt2")
    budgets = [None, native["peak_bytes"] * 6 // 10, 2 * MIB]
    for subject, budget in zip(subjects, budgets, strict=True):
        subject.send("small_gpt2", budget=budget)
    for subject, budget in zip(subjects, budgets, strict=True):
        outcome = subject.receive().checked()
        assert outcome["outputs"] == native["outputs"]
        assert (
            outcome["peak_device_frame_bytes"] <= budget if budget else not outcome["peak_host_frame_bytes"]
        )
