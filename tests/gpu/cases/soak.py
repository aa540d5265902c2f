"""Paged jobs that go on for as long as they are asked to."""

import gc
import random
import resource
import time
from typing import Any

import torch

import ebbtide

from . import features
from .common import deterministic, digest, mlp, report


def _host_bytes() -> int:
    """The driver's host handles are not part of the resident set."""
    pinned_bytes = ebbtide.stats().pinned_host_bytes if ebbtide.is_installed() else 0
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 + pinned_bytes


def _growth_in_second_half(host_bytes: list[int]) -> int:
    return host_bytes[-1] - host_bytes[len(host_bytes) // 2]


def train(steps: int = 0, seconds: float = 0) -> dict[str, Any]:
    """With changing shapes and side streams. Runs `steps`, or as many as `seconds` allow."""
    deterministic()
    model, side, sizes = mlp(), torch.cuda.Stream(), random.Random(0)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    deadline, host_bytes = time.monotonic() + seconds, []
    while len(host_bytes) < steps or time.monotonic() < deadline:
        for _ in range(sizes.choice([1, 1, 3])):
            with torch.cuda.stream(side):
                batch = torch.randn(sizes.randint(16, 1024), 2048, device="cuda")
            torch.cuda.current_stream().wait_stream(side)
            batch.record_stream(torch.cuda.current_stream())
            (model(batch) - batch).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        host_bytes.append(_host_bytes())
    growth_bytes = _growth_in_second_half(host_bytes)
    return report(steps=len(host_bytes), weights=digest(model.parameters()), growth_bytes=growth_bytes)


def graphs(seconds: float) -> dict[str, Any]:
    """Each round captures, replays and destroys a graph while pages move, and then empties the cache."""
    deadline, host_bytes, left_bytes = time.monotonic() + seconds, [], set()
    while len(host_bytes) < 4 or time.monotonic() < deadline:
        assert features.run("graph")["moved_bytes"] > 0
        gc.collect()
        torch._C._cuda_clearCublasWorkspaces()  # PyTorch keeps one for each stream of its pool
        torch.cuda.empty_cache()
        left_bytes.add(ebbtide.stats().live_bytes)
        host_bytes.append(_host_bytes())
    growth_bytes = _growth_in_second_half(host_bytes)
    return report(rounds=len(host_bytes), left_bytes=sorted(left_bytes), growth_bytes=growth_bytes)
