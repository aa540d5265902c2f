"""Turns a Triton kernel into a program that bounds its addresses, given a launch's grid and arguments.

One interval stands for all the elements of a tensor, in all instances of the kernel. Masks and conditions
are ignored, which only widens the bounds. What cannot be bounded matters only if an address depends on it.
"""

import re

from ..library.bounds import Program, Step
from . import ttir
from .ttir import Op, Unproved, Value

# For each parameter that a pointer may come from, the step that bounds its distance from that in bytes.
Pointer = dict[int, int]

_SAME_ELEMENTS = {"tt.splat", "tt.unsplat", "tt.broadcast", "tt.expand_dims", "tt.reshape", "tt.trans"}
_SIGNED = {
    "addi": Step.ADD,
    "subi": Step.SUBTRACT,
    "muli": Step.MULTIPLY,
    "divsi": Step.DIVIDE,
    "minsi": Step.MIN,
    "maxsi": Step.MAX,
}
# These do what the signed ones do, to numbers that are not negative.
_UNSIGNED = {"divui": "divsi", "remui": "remsi", "minui": "minsi", "maxui": "maxsi", "extui": "extsi"}
# A hint that addresses are contiguous lets the compiler load a whole vector from the first, true or not.
_VECTOR_BYTES = 32


def _find(pattern: str, text: str) -> str:
    if found := re.search(pattern, text):
        return found[1]
    raise Unproved(f"cannot read {text}")


def _result_bits(op: Op) -> int:
    return int(_find(r"[ x<]i(8|16|32|64)>?$", op.text))


def _element_bytes(op: Op) -> int:
    return -(-int(_find(r"!tt\.ptr<(?:i|f|bf)(\d+)\w*(?:, \d)?>", op.text)) // 8)


def _constant(value: Value) -> int:
    while value.op.name in _SAME_ELEMENTS:
        value = value.op.operands[0]
    if value.op.name != "arith.constant":
        raise Unproved(f"{value.op.name} is no constant")
    return int(_find(r"^(?:{[^{}]*} )?(?:dense<)?(-?\d+)>? :", value.op.text))


def _choices(value: Value) -> list[Value]:
    """The values of which this one takes its elements, if it does nothing else."""
    op = value.op
    if op.name in _SAME_ELEMENTS:
        return op.operands
    if op.name == "arith.select":
        return op.operands[1:]
    return [each[value.index] for each in op.yields] if op.name == "scf.if" and len(op.yields) == 2 else []


class _Bounds(Program):
    def __init__(self, parameter_types: list[str]) -> None:
        super().__init__()
        self._types = parameter_types
        self._integers: dict[Value, int] = {}
        self._pointers: dict[Value, Pointer] = {}
        self._begun: set[Value] = set()

    def _begin(self, value: Value) -> None:
        if value in self._begun:
            raise Unproved("a loop does not advance a value linearly")
        self._begun.add(value)

    def integer(self, value: Value) -> int:
        if value not in self._integers:
            self._begin(value)
            self._integers[value] = self._new_integer(value)
        return self._integers[value]

    def pointer(self, value: Value) -> Pointer:
        if value not in self._pointers:
            self._begin(value)
            self._pointers[value] = self._new_pointer(value)
        return self._pointers[value]

    def merged(self, pointers: list[Pointer]) -> Pointer:
        result: Pointer = {}
        for base, offset in (item for pointer in pointers for item in pointer.items()):
            result[base] = self.step(Step.EITHER, result[base], offset) if base in result else offset
        return result

    def moved(self, pointer: Pointer, distance: int) -> Pointer:
        return {base: self.step(Step.ADD, offset, distance) for base, offset in pointer.items()}

    def _natural(self, number: int) -> int:
        return self.with_constant(Step.AT_LEAST, number, 0)

    def _from_zero(self, number: int) -> int:
        return self.with_constant(Step.EITHER, number, 0)

    def _new_integer(self, value: Value) -> int:
        op = value.op
        if choices := [self.integer(each) for each in _choices(value)]:
            return choices[0] if len(choices) == 1 else self.step(Step.EITHER, *choices)
        if op.name == "tt.func":
            bits = int(_find(r"^i(8|16|32|64)$", self._types[value.index]))
            return self.step(Step.PARAMETER, value.index, bits=bits)
        if op.name == "scf.for":
            return self._integer_of_loop(value)
        if op.name == "tt.make_range":
            start, end = (int(_find(rf"\b{key} = (-?\d+)", op.text)) for key in ("start", "end"))
            return self.step(Step.RANGE, start, end - 1)
        if op.name in ("tt.get_num_programs", "tt.get_program_id"):
            size = self.step(Step.GRID, "xyz".index(_find(r"^([xyz]) ", op.text)), bits=32)
            is_size = op.name == "tt.get_num_programs"
            return size if is_size else self._from_zero(self.with_constant(Step.SUBTRACT, size, 1))
        if op.name.startswith("arith."):
            return self._arithmetic(value, op.name.removeprefix("arith."), _result_bits(op))
        raise Unproved(f"an offset comes from {op.name}")

    def _arithmetic(self, value: Value, name: str, bits: int) -> int:
        op = value.op
        if name == "constant":
            return self.constant(_constant(value))
        if name == "extui" and re.search(r"[ x]i1>? to ", op.text):
            return self.step(Step.RANGE, 0, 1)
        if name in ("shli", "shrsi", "shrui"):
            number, places = self.integer(op.operands[0]), _constant(op.operands[1])
            if not 0 <= places < bits - 1:
                raise Unproved("a shift is too wide")
            if name == "shli":
                return self.with_constant(Step.MULTIPLY, number, 1 << places, bits)
            return self.with_constant(Step.DIVIDE, self._natural(number), 1 << places)
        numbers = [self.integer(each) for each in op.operands]
        if name in _UNSIGNED or name in ("andi", "ori", "xori"):
            name, numbers = _UNSIGNED.get(name, name), list(map(self._natural, numbers))
        a, b = numbers[0], numbers[-1]
        if name in _SIGNED:
            return self.step(_SIGNED[name], a, b, bits)
        if name in ("extsi", "trunci"):
            return self.step(Step.EITHER, a, a, bits)
        if name == "andi":
            return self._from_zero(self.step(Step.MIN, a, b))
        if name in ("ori", "xori"):
            return self._from_zero(self.step(Step.ADD, a, b, bits))
        if name == "remsi":  # it has the sign of a, and is no further from zero than a or than b - 1
            most = self._natural(self.with_constant(Step.SUBTRACT, b, 1))
            least = self.step(Step.SUBTRACT, self.constant(0), most)
            return self._from_zero(
                self.step(Step.EITHER, self._clamped(Step.MIN, a, most), self._clamped(Step.MAX, a, least))
            )
        raise Unproved(f"an offset comes from {op.name}")

    def _clamped(self, kind: Step, number: int, limit: int) -> int:
        """Between zero and the limit."""
        return self.with_constant(
            Step.MAX if kind == Step.MIN else Step.MIN, self.step(kind, number, limit), 0
        )

    def _new_pointer(self, value: Value) -> Pointer:
        op = value.op
        if choices := op.operands if op.name == "tt.bitcast" else _choices(value):
            return self.merged([self.pointer(each) for each in choices])
        if op.name == "tt.func" and self._types[value.index].startswith("!tt.ptr"):
            return {value.index: self.constant(0)}
        if op.name == "tt.addptr":
            return self.moved(self.pointer(op.operands[0]), self._distance(op))
        if op.name == "scf.for":
            first, advance = self._carried(value)
            return self.moved(self.pointer(first), advance)
        raise Unproved(f"an address comes from {op.name}")

    def _distance(self, addptr: Op) -> int:
        return self.with_constant(Step.MULTIPLY, self.integer(addptr.operands[1]), _element_bytes(addptr))

    def _limits(self, loop: Op) -> tuple[int, int, int]:
        """The counter's first value, a value that it does not pass, and its stride."""
        if not re.match(r"%\S+ = %\S+ to %\S+ step %", loop.text):
            raise Unproved("a loop is not a plain one")
        first, end, stride = map(self.integer, loop.operands[:3])
        last = self.with_constant(Step.SUBTRACT, end, 1)
        stride = self.with_constant(Step.AT_LEAST, stride, 1)
        self.step(Step.ADD, last, stride, int(_find(r": i(8|16|32|64) {$", loop.text)))  # it must not wrap
        return first, self.step(Step.MAX, first, last), stride

    def _integer_of_loop(self, value: Value) -> int:
        if value.is_argument and value.index == 0:
            return self.step(Step.EITHER, *self._limits(value.op)[:2])
        first, advance = self._carried(value)
        types = _find(r"-> \((.*)\)", value.op.text).split(", ")
        bits = int(_find(r"(?:^|x)i(8|16|32|64)>?$", types[value.index - value.is_argument]))
        return self.step(Step.ADD, self.integer(first), advance, bits)

    def _carried(self, value: Value) -> tuple[Value, int]:
        """What a value that a loop carries began as, and how far it has advanced, in the loop or after it."""
        loop, position = value.op, value.index - value.is_argument
        first, last, stride = self._limits(loop)
        earlier_rounds = self.step(Step.DIVIDE, self.step(Step.SUBTRACT, last, first), stride)
        rounds = self.with_constant(Step.ADD, earlier_rounds, 0 if value.is_argument else 1)
        rounds = self._from_zero(self.with_constant(Step.MAX, rounds, 0))
        advance, at = self.constant(0), loop.yields[0][position]
        while at is not loop.arguments[position + 1]:
            op = at.op
            if op.name == "tt.addptr":
                advance = self.step(Step.ADD, advance, self._distance(op))
            elif op.name in ("arith.addi", "arith.subi"):
                advance = self.step(_SIGNED[op.name[6:]], advance, self.integer(op.operands[1]))
            else:
                raise Unproved("a loop does not advance a value linearly")
            at = op.operands[0]
        return loop.operands[3 + position], self.step(Step.MULTIPLY, rounds, advance)


def program_for(text: str) -> Program:
    """Raises Unproved if no launch of the kernel can be bounded."""
    kernel = ttir.read(text)
    bounds = _Bounds(kernel.parameter_types)
    touched = []
    for access in kernel.accesses:
        size_bytes = _VECTOR_BYTES if "tt.contiguity" in text else _element_bytes(access)
        element = bounds.step(Step.RANGE, 0, size_bytes - 1)
        touched.append(bounds.moved(bounds.pointer(access.operands[0]), element))
    if kernel.polls:
        raise Unproved("it touches memory in a loop that may wait for the host")
    for base, offsets in bounds.merged(touched).items():
        bounds.step(Step.REACH, bounds.step(Step.PARAMETER, base), offsets)
    return bounds
