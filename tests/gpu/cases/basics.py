"""Allocation, shortage and installation."""

import os
import signal
import threading
import time
import warnings
from typing import Any

import pytest
import torch

import ebbtide

from .common import MIB, holds, mebibytes, mlp, report, train


def _double_512_mebibytes() -> None:
    values = torch.arange(128 * MIB, dtype=torch.int32, device="cuda")
    values.mul_(2)
    assert torch.equal(values.cpu(), torch.arange(0, 256 * MIB, 2, dtype=torch.int32))


def oversized_op() -> dict[str, Any]:
    _double_512_mebibytes()
    return report()


def oversized_op_through_plain_hook() -> dict[str, int]:
    torch.cuda.memory.change_current_allocator(ebbtide.plain_hook(budget="256MiB", host_budget="2GiB"))
    _double_512_mebibytes()
    stats = ebbtide.stats()
    return {"device": stats.peak_device_frame_bytes, "host": stats.peak_host_frame_bytes}


def oversized_products() -> dict[str, Any]:
    """In 256 MiB, the first product's inputs fit beside part of its output, and the second's do not fit."""
    left, right = (
        torch.ones(size, dtype=torch.bfloat16, device="cuda") for size in ((8192, 2048), (2048, 15360))
    )
    for _ in range(3):
        assert (left @ right)[-1, -1].item() == 2048
    assert ebbtide.host_bytes([left, right]) == 0
    left, right = (
        torch.ones(size, dtype=torch.bfloat16, device="cuda") for size in ((12288, 8192), (8192, 16384))
    )
    lost_ns, started_ns = ebbtide.stats().lost_ns, time.monotonic_ns()
    for _ in range(4):
        assert (left @ right)[-1, -1].item() == 8192
    return {"lost": (ebbtide.stats().lost_ns - lost_ns) / (time.monotonic_ns() - started_ns)}


def counters() -> dict[str, Any]:
    assert torch.cuda.get_allocator_backend() == "ebbtide"
    tensor = mebibytes(100)
    assert torch.cuda.memory_allocated() == 100 * MIB <= torch.cuda.memory_reserved()
    del tensor
    assert (torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()) == (0, 100 * MIB)
    torch.cuda.reset_peak_memory_stats()
    torch.cuda.empty_cache()
    assert (torch.cuda.max_memory_allocated(), torch.cuda.memory_reserved()) == (0, 0)
    return report()


def shortage() -> str:
    kept = mebibytes(300, 5.0)
    with pytest.raises(torch.OutOfMemoryError) as raised:
        mebibytes(400)
    assert holds(kept, 5.0) and holds(mebibytes(100, 6.0), 6.0)
    assert torch.cuda.memory_stats()["num_ooms"] >= 1
    return str(raised.value)


def install_after_driver() -> dict[str, Any]:
    assert torch.cuda.is_available()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ebbtide.install(budget="256MiB", host_budget="2GiB")
    tensors = [mebibytes(128, value) for value in range(4)]
    assert all(holds(tensor, value) for value, tensor in enumerate(tensors))
    return report(late=any(warning.category is ebbtide.LateInstallWarning for warning in caught))


def install_after_allocation() -> str:
    tensor = mebibytes(1)
    with pytest.raises(ebbtide.EbbtideError) as raised:
        ebbtide.install()
    assert holds(tensor, 1.0)
    return str(raised.value)


def interrupt_while_paging() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits it ignored
    tensors = [mebibytes(64) for _ in range(6)]
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    while True:
        for tensor in tensors:
            tensor.add_(1)


def traced_training() -> list[float]:
    return train(mlp())
