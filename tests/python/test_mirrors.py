"""The package's copies of C structs, constants and prototypes agree with the C source."""

import ctypes
import importlib
import re
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

from ebbtide.gemini import stateful
from ebbtide.library import jobs, native, trace_file
from ebbtide.pytorch import paging, sampler
from ebbtide.report import analysis, trace

PACKAGE = ROOT / "python" / "ebbtide"
HEADERS = "".join(
    f'#include "{name}"\n' for name in ("ebbtide/jobs.h", "ebbtide/tensor.h", "tracer/format.h")
)
STRUCTS = {
    "ebb_gauge": native.Gauge,
    "ebb_stats": native.Stats,
    "ebb_range": native.Range,
    "ebb_op_desc": native.Op,
    "ebb_job": jobs.Job,
    "ebb_op_sample": sampler.Sample,
    "ebb_payload": stateful._Payload,
    "ebb_tensor_info": stateful._Info,
    "ebb_tensor_counters": stateful._Counters,
}
RECORDS = {"trace_event": trace.EVENT, "trace_op": trace.OP}
# These two have the members of their `figures` laid out flat, from the first of them on.
FIRST_FIGURE = "start_ns"
ENUMS = ("ebb_kind", "ebb_phase", "ebb_place", "ebb_placement", "ebb_state")
TYPES = {
    "void": None,
    **dict.fromkeys(("bool", "_Bool"), ctypes.c_bool),
    "char": ctypes.c_char,
    "int": ctypes.c_int,
    "unsigned": ctypes.c_uint,
    "ebb_range*": ctypes.POINTER(native.Range),
    "size_t": ctypes.c_size_t,
    "int64_t": ctypes.c_int64,
    "uint64_t": ctypes.c_uint64,
    "char*": ctypes.c_char_p,
    "ebb_status": native.Status,
    "__typeof__(void (*)(char*, size_t, void*))": native.Describe,
    **dict.fromkeys(("void*", "ebb_pool*", "ebb_tensor*"), ctypes.c_void_p),
    **dict.fromkeys(ENUMS, ctypes.c_int),
    **STRUCTS,
}


def cc(source: str, *flags: str) -> subprocess.CompletedProcess[str]:
    command = ["cc", "-std=c11", f"-I{ROOT}", f"-I{ROOT}/include", *flags, "-x", "c", "-"]
    return subprocess.run(command, input=HEADERS + source, capture_output=True, text=True)


def complaints(conditions: Iterable[str]) -> str:
    return cc("".join(f'_Static_assert({each}, "{each}");\n' for each in conditions), "-fsyntax-only").stderr


def modules_with(text: str) -> list[str]:
    paths = (path for path in sorted(PACKAGE.rglob("*.py")) if text in path.read_text())
    return [".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts) for path in paths]


def has_type(member: str, kind: type) -> str:
    """`kind` is one of ctypes. An enum is whichever of int and unsigned the compiler chooses."""
    bounds = ""
    while issubclass(kind, ctypes.Array):
        bounds, kind = f"{bounds}[{kind._length_}]", kind._type_
    names = [f"{const}{name}" for name in TYPES if TYPES[name] is kind for const in ("", "const ")]
    return " || ".join(
        f"__builtin_types_compatible_p(__typeof__({member}), {name}{bounds})" for name in names
    )


def members(struct: str, names: Iterable[str]) -> Iterator[tuple[str, str, str]]:
    """Each field's name, with C for its offset and for the member itself."""
    prefix = ""
    for name in names:
        prefix = "figures." if name == FIRST_FIGURE else prefix
        yield name, f"offsetof({struct}, {prefix}{name})", f"(({struct} *)0)->{prefix}{name}"


def struct_conditions(struct: str, mirror: type) -> Iterator[str]:
    kinds = dict(mirror._fields_)
    yield f"sizeof({struct}) == {ctypes.sizeof(mirror)}"
    for name, offset, member in members(struct, kinds):
        yield f"{offset} == {getattr(mirror, name).offset}"
        yield has_type(member, kinds[name])


@pytest.mark.parametrize("struct", STRUCTS)
def test_structs(struct: str) -> None:
    assert complaints(struct_conditions(struct, STRUCTS[struct])) == ""


def test_every_struct_is_compared() -> None:
    members = [
        each for name in modules_with("Structure") for each in vars(importlib.import_module(name)).values()
    ]
    assert {each for each in members if isinstance(each, type(ctypes.Structure))} == set(STRUCTS.values())


@pytest.mark.parametrize(
    "fields",
    [
        [(name, ctypes.c_uint64) for name in ("peak", "current", "added", "removed")],
        [(name, ctypes.c_uint64) for name in ("current", "peak", "added")],
        [(name, ctypes.c_int64) for name in ("current", "peak", "added", "removed")],
    ],
    ids=["order", "size", "type"],
)
def test_a_wrong_struct_is_found(fields: list[tuple[str, type]]) -> None:
    mirror = type("Gauge", (ctypes.Structure,), {"_fields_": fields})
    assert "static assertion failed" in complaints(struct_conditions("ebb_gauge", mirror))


@pytest.mark.parametrize("struct", RECORDS)
def test_trace_records(struct: str) -> None:
    """Signs may differ: numpy subtracts only signed numbers safely."""
    record: np.dtype = RECORDS[struct]
    conditions = [f"sizeof({struct}) == {record.itemsize}"]
    for name, offset, member in members(struct, record.names):
        kind, at = record.fields[name]
        conditions.append(f"{offset} == {at}")
        for depth in range(kind.ndim + 1):
            size = kind.base.itemsize * np.prod(kind.shape[depth:], dtype=int)
            conditions.append(f"sizeof({member}{'[0]' * depth}) == {size}")
    assert complaints(conditions) == ""


def test_trace_headers(tmp_path: Path) -> None:
    program = """#include <stdio.h>
int main(void) {
    trace_header header = {.magic = TRACE_MAGIC, .version = 1, .flags = 2, .rank = 3, .pid = 4};
    fwrite(&header, sizeof header, 1, stdout);
    fwrite(&(chunk_header){.kind = 5, .bytes = 6, .checksum = 7}, sizeof(chunk_header), 1, stdout);
}"""
    assert cc(program, "-w", "-o", str(tmp_path / "write")).stderr == ""
    written = subprocess.run([tmp_path / "write"], capture_output=True, check=True).stdout
    assert written == trace._HEADER.pack(trace_file.MAGIC, 1, 2, 3, 4) + trace._CHUNK.pack(5, 6, 7)


def test_constants() -> None:
    def numbered(prefix: str, names: Iterable[str]) -> dict[str, int]:
        return {prefix + name.upper(): number for number, name in enumerate(names)}

    enums = {"EBB_": stateful.TensorState, "EBB_KIND_": sampler.Kind, "EVENT_": trace.Event}
    constants = {
        **{prefix + member.name: member.value for prefix, kind in enums.items() for member in kind},
        **numbered("EBB_", native.PLACES),
        **numbered("EBB_PLACEMENT_", paging._PLACEMENTS),
        **numbered("EBB_PHASE_", trace.PHASES),
        **{f"CHUNK{name}": getattr(trace, name) for name in ("_NAMES", "_EVENTS", "_OPS", "_END")},
        **{f"TRACE{name}": getattr(trace, name) for name in ("_VERSION", "_SIMULATED", "_MAX_CHUNK_BYTES")},
        "EBB_PLACE_COUNT": len(native.PLACES),
        "EBB_OP_COMPLETE": native.OP_COMPLETE,
        "EBB_OP_TABLES": native.OP_TABLES,
        "EBB_STATE_COUNT": native.STATE_COUNT,
        "EBB_ERROR_OUT_OF_MEMORY": native._OUT_OF_MEMORY,
        "EBB_KIND_OPTIMIZER - EBB_KIND_OTHER": analysis._MODEL_KINDS,
    }
    assert complaints(f"{name} == {value}" for name, value in constants.items()) == ""
    assert (native.PLACES[native.CPU], native.PLACES[native.CUDA]) == ("cpu", "cuda")


def ctypes_type(spelling: str) -> type | None:
    name = re.sub(r"\bconst\b|\s", "", spelling)
    return ctypes.POINTER(ctypes_type(name[:-1])) if name not in TYPES and name[-1] == "*" else TYPES[name]


@pytest.mark.parametrize("module", modules_with("_SIGNATURES"))
def test_prototypes(module: str) -> None:
    source = cc("", "-E", "-P").stdout + "".join(path.read_text() for path in PACKAGE.rglob("*.cpp"))
    declared = importlib.import_module(module)._SIGNATURES
    expected = {}
    for name, (result, _) in declared.items():
        returned, parameters = re.search(rf"(\w+[ *]+){name}\(([^)]*)\)", source).groups()
        spellings = [re.sub(r"\w+$", "", each) for each in parameters.split(",") if each != "void"]
        is_unchecked = result is ctypes.c_int and returned.strip() == "ebb_status"
        expected[name] = (
            result if is_unchecked else ctypes_type(returned),
            list(map(ctypes_type, spellings)),
        )
    assert declared and declared == expected
