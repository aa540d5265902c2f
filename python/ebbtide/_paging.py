"""Explicit control of where tensors are. A move acts on whole pages, so neighbours may go along."""

import contextlib
import ctypes
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from . import _native
from .errors import EbbtideError

_PLACEMENTS = ("auto", "cuda", "cpu")


def tensors_in(target: Any) -> Iterator[Any]:
    """The tensors of a tensor, a module (with its gradients), an optimizer, or a collection of those."""
    import torch

    if isinstance(target, torch.Tensor):
        yield target
    elif isinstance(target, torch.nn.Module):
        gradients = (parameter.grad for parameter in target.parameters() if parameter.grad is not None)
        yield from itertools.chain(target.parameters(), target.buffers(), gradients)
    elif isinstance(target, torch.optim.Optimizer):
        for state in target.state.values():
            yield from (value for value in state.values() if isinstance(value, torch.Tensor))
    elif isinstance(target, Iterable) and not isinstance(target, str | bytes):
        for member in target.values() if isinstance(target, Mapping) else target:
            yield from tensors_in(member)
    else:
        raise TypeError(f"expected a tensor, module, optimizer or collection, not {type(target).__name__}")


def storages_of(tensor: Any) -> Iterator[Any]:
    """The storages that hold a tensor's bytes, also behind a DTensor or a sparse layout."""
    import torch

    if hasattr(tensor, "__tensor_flatten__"):
        inner = [getattr(tensor, name) for name in tensor.__tensor_flatten__()[0]]
    elif tensor.layout == torch.sparse_coo:
        inner = [tensor._indices(), tensor._values()]
    elif tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        inner = [tensor.crow_indices(), tensor.col_indices(), tensor.values()]
    elif tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
        inner = [tensor.ccol_indices(), tensor.row_indices(), tensor.values()]
    else:
        yield tensor.untyped_storage()
        return
    for part in inner:
        if isinstance(part, torch.Tensor):
            yield from storages_of(part)


def _ranges(target: Any) -> dict[int, int]:
    """Bytes by address, for each of the target's CUDA storages once."""
    ranges = {}
    for tensor in tensors_in(target):
        for storage in storages_of(tensor):
            if storage.device.type != "cuda" or not storage.nbytes():
                continue
            if not _native.library().ebb_owns(storage.data_ptr()):
                raise EbbtideError("this tensor's memory was not allocated by Ebbtide")
            ranges[storage.data_ptr()] = storage.nbytes()
    return ranges


def _move(target: Any, place: int, wait: bool) -> None:
    ranges = _ranges(target)
    # All are started before any is awaited, which keeps the link busy.
    if len(ranges) > 1 or not wait:
        for pointer, size in ranges.items():
            _native.library().ebb_prefetch(pointer, size, place)
    if wait:
        for pointer, size in ranges.items():
            _native.library().ebb_move(pointer, size, place)


def offload(target: Any, *, wait: bool = True) -> None:
    """Moves the target's pages to the host. Its tensors stay CUDA tensors, and usable."""
    _move(target, _native.CPU, wait)


def prefetch(target: Any, *, wait: bool = False) -> None:
    """Starts moving the target's pages to the device. With `wait`, raises if they do not fit."""
    _move(target, _native.CUDA, wait)


def pin(target: Any) -> None:
    """Keeps the target's pages from moving, on the device if they fit, until `unpin` or their free."""
    for pointer in _ranges(target):
        _native.library().ebb_pin(pointer)


def unpin(target: Any) -> None:
    for pointer in _ranges(target):
        _native.library().ebb_unpin(pointer)


def paged_out_bytes(pointer: int, size: int) -> int:
    """Of a range in one block; 0 for memory that is not Ebbtide's."""
    count = ctypes.c_size_t()
    if size and _native.library().ebb_owns(pointer):
        _native.library().ebb_host_bytes(pointer, size, count)
    return count.value


def host_bytes(target: Any) -> int:
    """How many bytes of the target's CUDA storages are paged out."""
    return sum(paged_out_bytes(pointer, size) for pointer, size in _ranges(target).items())


def set_placement(policy: str) -> None:
    """Chooses what is evicted: "auto" what is needed last, "cuda" nothing, "cpu" all that is not in use."""
    if policy not in _PLACEMENTS:
        raise ValueError(f"unknown placement policy {policy!r}; choose from {', '.join(_PLACEMENTS)}")
    _native.library().ebb_set_placement(_PLACEMENTS.index(policy))


@contextlib.contextmanager
def no_paging() -> Iterator[None]:
    """Makes an allocation past the device budget raise `torch.OutOfMemoryError`, on every thread."""
    _native.library().ebb_no_paging_begin()
    try:
        yield
    finally:
        _native.library().ebb_no_paging_end()
