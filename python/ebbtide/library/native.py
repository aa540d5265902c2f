"""include/ebbtide.h through ctypes."""

import atexit
import ctypes
import functools
import os
import sys
from collections.abc import Mapping, Sequence
from ctypes import POINTER, c_bool, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

from ..errors import EbbtideError
from .paths import library_path

CPU, CUDA = 0, 1
PLACES = ("cpu", "cuda")
STATE_COUNT = 5
OP_COMPLETE, OP_TABLES = 4, 32
StateMem = c_uint64 * STATE_COUNT * len(PLACES)
BY_PLACE = ("packed_raw_bytes", "packed_bytes", "store_bytes")
_OUT_OF_MEMORY = 1


class Gauge(ctypes.Structure):
    _fields_ = [(name, c_uint64) for name in ("current", "peak", "added", "removed")]


def counters(names: str) -> list[tuple[str, Any]]:
    return [(name, c_uint64) for name in names.split()]


class Stats(ctypes.Structure):
    _fields_ = [
        ("struct_bytes", c_size_t),
        ("blocks", Gauge * 3),
        ("live_bytes", Gauge * 3),
        ("rounded_bytes", Gauge * 3),
        ("device_frame_bytes", Gauge),
        ("host_frame_bytes", Gauge),
        *counters("pinned_host_bytes peak_pinned_host_bytes deferred_bytes page_bytes used_page_bytes"),
        *counters("budget_bytes host_budget_bytes card_bytes card_free_bytes"),
        ("state_mem", StateMem),
        ("total_mem", c_uint64 * len(PLACES)),
        *counters("bytes_to_host bytes_to_device unchanged_bytes in_place_bytes stall_ns"),
        *counters("remaps remap_ns out_of_memory_count"),
        ("device_frames", Gauge),
        *counters("lost_ns open_launches"),
        *[(name, c_uint64 * len(PLACES)) for name in BY_PLACE],
        *counters("bytes_packed bytes_unpacked bytes_refused"),
        ("disk_bytes", Gauge),
        *counters("disk_raw_bytes bytes_to_disk bytes_from_disk disk_capacity_bytes"),
    ]


class Range(ctypes.Structure):
    _fields_ = [("pointer", c_void_p), ("bytes", c_size_t)]


Describe = ctypes.CFUNCTYPE(None, POINTER(ctypes.c_char), c_size_t, c_void_p)


class Op(ctypes.Structure):
    _fields_ = [
        ("struct_bytes", c_size_t),
        ("name", c_char_p),
        ("module", c_char_p),
        ("phase", c_int),
        ("flags", ctypes.c_uint),
        ("operands", POINTER(Range)),
        ("operand_count", c_size_t),
        ("describe", Describe),
        ("context", c_void_p),
    ]


class Status(c_int):
    """As a result type, makes a function raise unless it returns EBB_OK."""


Signatures = Mapping[str, tuple[Any, Sequence[Any]]]

_SIGNATURES: Signatures = {
    "ebb_last_error": (c_char_p, []),
    "ebb_configure": (Status, [c_char_p, c_char_p]),
    "ebb_check_variables": (c_size_t, []),
    "ebb_find_disk_dir": (Status, [c_char_p, c_char_p, c_size_t]),
    "ebb_parse_size": (Status, [c_char_p, POINTER(c_uint64)]),
    "ebb_owns": (c_bool, [c_void_p]),
    "ebb_host_bytes": (Status, [c_void_p, c_size_t, POINTER(c_size_t)]),
    "ebb_move": (Status, [c_void_p, c_size_t, c_int]),
    "ebb_prefetch": (Status, [c_void_p, c_size_t, c_int]),
    "ebb_op_begin": (None, [POINTER(Op)]),
    "ebb_op_end": (None, []),
    "ebb_pin": (Status, [c_void_p]),
    "ebb_unpin": (Status, [c_void_p]),
    "ebb_set_placement": (Status, [c_int]),
    "ebb_no_paging_begin": (None, []),
    "ebb_no_paging_end": (None, []),
    "ebb_sleep": (Status, [c_int, c_void_p, c_bool]),
    "ebb_wake": (Status, [c_int, c_void_p]),
    "ebb_get_counters": (Status, [c_int, POINTER(Stats)]),
    "ebb_get_stats": (Status, [c_int, POINTER(Stats)]),
    "ebb_say_summary": (None, []),
}


class NativeOutOfMemory(EbbtideError, MemoryError):
    """The budgets cannot hold what an explicit call asked for."""


class NoStaticTls(EbbtideError):
    """The library holds a distribution's jemalloc, and this process was started without room for it."""


def _raise_on_failure(status: Any, _function: Any, _arguments: Any) -> Any:
    if status.value:
        kind = NativeOutOfMemory if status.value == _OUT_OF_MEMORY else EbbtideError
        raise kind(library().ebb_last_error().decode(errors="replace"))


def declare(handle: ctypes.CDLL, signatures: Signatures) -> ctypes.CDLL:
    """Gives the functions of `handle` their types, and returns it."""
    for name, (result, arguments) in signatures.items():
        function = getattr(handle, name)
        function.restype, function.argtypes = result, arguments
        if result is Status:
            function.errcheck = _raise_on_failure
    return handle


@functools.cache
def library() -> ctypes.CDLL:
    """Loads libebbtide. That alone does not touch the driver."""
    path = library_path()
    try:
        return declare(ctypes.CDLL(str(path)), _SIGNATURES)
    except OSError as error:
        if "static TLS" in str(error):
            raise NoStaticTls(
                f"cannot load {path}: {error}. It was built with the system's jemalloc, so only the "
                "`ebbtide` command and its jobs can load it. Install Ebbtide again without "
                "EBBTIDE_JEMALLOC=system, or start Python with "
                "GLIBC_TUNABLES=glibc.rtld.optional_static_tls=8192."
            ) from None
        raise EbbtideError(f"cannot load {path}: {error}") from None


@atexit.register
def _sum_up_if_interrupted() -> None:
    """After Ctrl-C, Python ends by raising SIGINT again, so the library's own exit handler does not run."""
    if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) and library.cache_info().currsize:
        library().ebb_say_summary()


def configure(name: str, value: str) -> None:
    library().ebb_configure(name.encode(), os.fsencode(value))


def find_disk_dir(named: str) -> str:
    """The directory that a value of `disk_dir` stands for. Raises with the reason if it cannot hold pages."""
    directory = ctypes.create_string_buffer(4096)
    library().ebb_find_disk_dir(os.fsencode(named), directory, len(directory))
    return os.fsdecode(directory.value)


def parse_size(text: str) -> int:
    """Reads a size such as "8GiB" as the settings do."""
    size = c_uint64()
    library().ebb_parse_size(os.fsencode(text), size)
    return size.value
