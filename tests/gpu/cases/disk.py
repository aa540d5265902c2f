"""Jobs that are larger than the card's and the host's budgets together."""

import os
from typing import Any

import pytest
import torch

from .common import deterministic, digest, holds, llama, mebibytes, mlp, report, train
from .packing import read_through_a_table


def _open_files() -> list[str]:
    paths = (f"/proc/self/fd/{fd}" for fd in os.listdir("/proc/self/fd"))
    return [os.readlink(path) for path in paths if os.path.lexists(path)]


@torch.no_grad()
def decode() -> dict[str, Any]:
    """About 800 MiB of weights."""
    deterministic()
    model = llama(1024, 16, vocabulary=1000).eval()
    output, logits = model(torch.randint(1000, (1, 16), device="cuda")), []
    for _ in range(8):
        output = model(output.logits[:, -1:].argmax(-1), past_key_values=output.past_key_values)
        logits.append(output.logits.cpu())
    return report(bits=digest(logits), files=_open_files())


def training() -> dict[str, Any]:
    """About 800 MiB of weights, gradients and optimizer state."""
    deterministic()
    model = mlp(1024, 48)
    losses = train(model, steps=4, width=1024)
    return report(bits=[losses, digest(model.parameters())], files=_open_files())


def open_kernel() -> dict[str, Any]:
    tensors = [mebibytes(32, float(value)) for value in range(1, 25)]
    table = torch.tensor([tensors[0].data_ptr()], device="cuda")
    found = torch.zeros(1024, device="cuda", dtype=torch.bfloat16)
    with pytest.raises(RuntimeError, match="out of memory"):
        read_through_a_table[(1,)](table, found)
    assert holds(found, 0) and all(holds(tensor, value) for value, tensor in enumerate(tensors, 1))
    del tensors[1:]
    read_through_a_table[(1,)](table, found)
    assert holds(found.view(torch.float32), 1)
    return report()
