"""Allocation, shortage and installation."""

import signal
import sys

import pytest
from harness import ROOT, Jobs

MIB = 1 << 20


def test_a_job_that_fits_moves_nothing_and_says_nothing(jobs: Jobs) -> None:
    outcome = jobs.ebbtide("basics").call_last("counters").checked()
    assert outcome["peak_host_frame_bytes"] == outcome["bytes_to_host"] == 0
    assert "host" not in outcome.output, outcome.output


@pytest.mark.parametrize("flags", [[], ["--no-moves"]], ids=["moves", "no-moves"])
def test_an_op_on_twice_the_budget(jobs: Jobs, flags: list[str]) -> None:
    outcome = jobs.ebbtide("basics", "--budget", "256MiB", *flags).call_last("oversized_op").checked()
    assert outcome["peak_device_frame_bytes"] <= 256 * MIB <= outcome["peak_host_frame_bytes"]
    assert "peaks of" in outcome.output, outcome.output


@pytest.mark.alone  # other processes would take a share of its time
def test_a_product_that_exceeds_the_budget_is_counted_and_named(jobs: Jobs) -> None:
    outcome = jobs.ebbtide("basics", "--budget", "256MiB").call_last("oversized_products").checked()
    assert outcome["lost"] > 0.7
    assert "ebbtide: aten::matmul on [12288, 8192], [8192, 16384] lost about" in outcome.output, (
        outcome.output
    )


def test_an_op_on_twice_the_budget_through_the_plain_hook(jobs: Jobs) -> None:
    outcome = jobs.native("basics").call("oversized_op_through_plain_hook")
    assert outcome["device"] <= 256 * MIB <= outcome["host"]


def test_a_shortage_is_an_error_that_the_job_survives_and_ctrl_c_ends_it(jobs: Jobs) -> None:
    worker = jobs.ebbtide("basics", "--budget", "256MiB", "--host-budget", "256MiB")
    message = worker.call("shortage").value
    assert message.startswith("CUDA out of memory. Tried to allocate 400.00 MiB") and "budget" in message, (
        message
    )
    outcome = worker.call_last("interrupt_while_paging", timeout_s=20)
    # With any allocator, Python gives 1 instead of the signal if one of PyTorch's exit handlers imports.
    assert outcome.status in (-signal.SIGINT, 1), outcome.output
    assert "KeyboardInterrupt" in outcome.output and "peaks of" in outcome.output, outcome.output


def test_install_before_importing_torch(jobs: Jobs) -> None:
    program = """
import warnings, ebbtide
warnings.simplefilter("error", ebbtide.LateInstallWarning)
ebbtide.install(budget="256MiB", host_budget="2GiB")
import torch
tensor = torch.ones(1 << 24, device="cuda")
ebbtide.offload(tensor)
print(ebbtide.host_bytes(tensor) == tensor.nbytes, tensor.sum().item() == 1 << 24)
"""
    outcome = jobs.command(sys.executable, "-c", program).finish().checked()
    assert "True True" in outcome.output, outcome.output


def test_install_after_the_driver_warns_and_moves_nothing(jobs: Jobs) -> None:
    outcome = jobs.native("basics").call("install_after_driver")
    assert outcome["late"]
    assert outcome["peak_device_frame_bytes"] <= 256 * MIB <= outcome["peak_host_frame_bytes"]
    assert outcome["bytes_to_host"] == outcome["bytes_to_device"] == 0


def test_install_after_an_allocation_is_refused(jobs: Jobs) -> None:
    assert "before the first use of CUDA" in jobs.native("basics").call("install_after_allocation").value


def test_demo(jobs: Jobs) -> None:
    output = jobs.command(sys.executable, ROOT / "examples" / "demo.py").finish(150).checked().output
    assert "out of memory" in output and "same losses" in output, output
