"""Prints lines of JSON: the rates of plain pinned copies, and under Ebbtide of its explicit moves too."""

import json
import statistics
import time
from collections.abc import Callable

import torch
from turns import wait_for_turn

import ebbtide

MIB = 1 << 20
REPEATS = 15


def _seconds(action: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    started = time.perf_counter()
    action()
    torch.cuda.synchronize()
    return time.perf_counter() - started


def _rates(size: int, **actions: Callable[[], object]) -> dict[str, float]:
    """Bytes a second. The actions take turns, and the first round is a warm-up."""
    rounds = [{name: _seconds(action) for name, action in actions.items()} for _ in range(REPEATS + 1)]
    return {name: size / statistics.median(times[name] for times in rounds[1:]) for name in actions}


def link() -> dict[str, object]:
    size = 512 * MIB
    host = torch.zeros(2, size, dtype=torch.uint8, pin_memory=True)
    device, side = host.cuda(), torch.cuda.Stream()

    def inbound() -> None:
        device[0].copy_(host[0], non_blocking=True)

    def outbound() -> None:
        with torch.cuda.stream(side):
            host[1].copy_(device[1], non_blocking=True)

    rates = _rates(size, inbound=inbound, outbound=outbound, both=lambda: (inbound(), outbound()))
    return rates | {
        "both": 2 * rates["both"],
        "card": torch.cuda.get_device_name(),
        "torch": torch.__version__,
    }


def moves(size: int) -> dict[str, float]:
    device = torch.zeros(size, dtype=torch.uint8, device="cuda")
    host = torch.zeros(size, dtype=torch.uint8, pin_memory=True)
    rates = _rates(
        size,
        plain_out=lambda: host.copy_(device, non_blocking=True),
        plain_in=lambda: device.copy_(host, non_blocking=True),
        change=lambda: device.add_(1),  # or the pages could be evicted without a copy
        move_out=lambda: ebbtide.offload(device),
        move_in=lambda: ebbtide.prefetch(device, wait=True),
    )
    del rates["change"]
    return {"bytes": size, **rates}


if __name__ == "__main__":
    wait_for_turn()
    if ebbtide.is_installed():
        for mebibytes in (16, 64, 256, 1024):
            print(json.dumps(moves(mebibytes * MIB)), flush=True)
    else:
        print(json.dumps(link()))
