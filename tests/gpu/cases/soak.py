"""Paged training with changing shapes and side streams."""

import random
import resource
import time
from typing import Any

import torch

import ebbtide

from .common import deterministic, digest, mlp, report


def _pinned_bytes() -> int:
    """The driver's host handles are not part of the resident set."""
    return ebbtide.stats().pinned_host_bytes if ebbtide.is_installed() else 0


def train(steps: int = 0, seconds: float = 0) -> dict[str, Any]:
    """Runs `steps`, or as many as `seconds` allow."""
    deterministic()
    model, side, sizes = mlp(), torch.cuda.Stream(), random.Random(0)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    deadline, resident_bytes = time.monotonic() + seconds, []
    while len(resident_bytes) < steps or time.monotonic() < deadline:
        for _ in range(sizes.choice([1, 1, 3])):
            with torch.cuda.stream(side):
                batch = torch.randn(sizes.randint(16, 1024), 2048, device="cuda")
            torch.cuda.current_stream().wait_stream(side)
            batch.record_stream(torch.cuda.current_stream())
            (model(batch) - batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        resident_bytes.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 + _pinned_bytes())
    half = len(resident_bytes) // 2
    growth_bytes = resident_bytes[-1] - resident_bytes[half]
    return report(steps=len(resident_bytes), weights=digest(model.parameters()), growth_bytes=growth_bytes)
