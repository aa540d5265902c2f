"""From a Triton kernel's IR, through the package's program, to the ranges that the watch finds."""

import ctypes
import itertools
import random
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from support import ROOT, compile_c

from ebbtide.library.bounds import Step
from ebbtide.pytorch.ttir import Unproved
from ebbtide.pytorch.ttir_bounds import program_for

X, Y = 1 << 40, 1 << 44
Ranges = dict[int, tuple[int, int]]


def ir(name: str) -> str:
    return (Path(__file__).parent / "ttir" / f"{name}.ttir").read_text()


def array(kind: type, values) -> ctypes.Array:
    return (kind * len(values))(*values)


@pytest.fixture(scope="module")
def bounds(tmp_path_factory: pytest.TempPathFactory) -> ctypes.CDLL:
    path = tmp_path_factory.mktemp("bounds") / "bounds.so"
    checks = "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"
    compile_c("-shared", "-fPIC", *checks, "-o", path, ROOT / "watch" / "bounds.c")
    library = ctypes.CDLL(path)
    library.bounds_are_valid.restype = library.bounds_evaluate.restype = ctypes.c_bool
    return library


@pytest.fixture(scope="module")
def reach(bounds: ctypes.CDLL) -> Callable[..., Ranges | None]:
    """The bytes from and to, counted from each pointer. The kernel takes X, Y and then numbers of 32 bits."""

    def evaluate(words: list[int], grid: tuple[int, int], *numbers: int) -> Ranges | None:
        steps, count = array(ctypes.c_int64, words), ctypes.c_size_t(len(words) // 4)
        assert bounds.bounds_are_valid(steps, count)
        values = [ctypes.c_int64(X), ctypes.c_int64(Y), *map(ctypes.c_int32, numbers)]
        addresses = array(ctypes.c_void_p, list(map(ctypes.addressof, values)))
        sizes = array(ctypes.c_uint16, list(map(ctypes.sizeof, values)))
        launch = grid[0] | grid[1] << 32, 1, ctypes.addressof(addresses), ctypes.addressof(sizes), len(values)
        found = (ctypes.c_uint64 * (1 + 3 * 64))()
        if not bounds.bounds_evaluate(steps, count, array(ctypes.c_uint64, launch), found):
            return None
        triples = (found[1 + 3 * index : 4 + 3 * index] for index in range(found[0]))
        return {base: (start - base, end - base) for base, start, end in triples}

    return evaluate


@pytest.mark.parametrize(
    ("kernel", "grid", "numbers", "expected"),
    [
        ("elementwise", (4, 1), [1000], {X: (0, 4096), Y: (0, 4096)}),
        ("elementwise", (1 << 23, 1), [1], {X: (0, 1 << 33), Y: (0, 1 << 33)}),
        ("elementwise", ((1 << 23) + 1, 1), [1], None),
        ("elementwise", (4, 1), [], {X: (0, 4096), Y: (0, 4096)}),
        ("rows", (10, 1), [10, 256], {X: (0, 10 * 1024), Y: (0, 16)}),
        ("rows", (3, 1), [3, -100], {X: (-800, 256), Y: (0, 12)}),
        ("rows", (3, 1), [3, (1 << 31) - 1], None),
        ("rows", (3, 1), [3], None),
        ("branches", (1, 7), [100], {X: (428, 436), Y: (-400, 4)}),
    ],
)
def test_the_bounds_of_a_kernel(
    reach, kernel: str, grid, numbers: list[int], expected: Ranges | None
) -> None:
    assert reach(program_for(ir(kernel)).words(), grid, *numbers) == expected


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        ("table", "tt.int_to_ptr"),
        ("loaded_offset", "comes from tt.load"),
        ("assembly", "tt.elementwise_inline_asm"),
        ("call", "tt.call"),
        ("descriptor", "tt.make_tensor_descriptor"),
        ("doubling", "linearly"),
        ("endless", "an address comes from"),
    ],
)
def test_a_kernel_that_cannot_be_bounded(kernel: str, reason: str) -> None:
    with pytest.raises(Unproved, match=reason):
        program_for(ir(kernel))


def test_a_kernel_that_polls_a_flag_stays_open() -> None:
    polling = ir("endless").replace("tt.load %x_2", "tt.load %y").replace("tt.store %x_1", "tt.store %x")
    with pytest.raises(Unproved, match="may wait for the host"):
        program_for(polling)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("tt.store", "tt.scatter"),
        ('"__nv_tanhf"', '"follow_table"'),
        ("%n: i32", "%n: !tt.tensordesc<tensor<64xf32>>"),
        ("%x: !tt.ptr<f32>", "%x: i64"),
        ("tt.get_program_id x", "tt.get_program_id w"),
        ("    tt.return", "  }\n  tt.func private @more() {\n    tt.return"),
    ],
)
def test_what_is_not_understood_proves_nothing(old: str, new: str) -> None:
    assert old in ir("elementwise")
    with pytest.raises(Unproved):
        program_for(ir("elementwise").replace(old, new))


def test_a_text_that_is_cut_short_proves_nothing() -> None:
    lines = ir("rows").splitlines()
    for count in range(len(lines)):
        with pytest.raises(Unproved):
            program_for("\n".join(lines[:count]))


def test_a_hint_of_contiguity_widens_an_access(reach) -> None:
    hinted = re.sub(
        r"(arith.addi \S+ \S+)", r"\1 {tt.contiguity = dense<8> : tensor<1xi32>}", ir("elementwise")
    )
    assert reach(program_for(hinted).words(), (1, 1), 0) == {X: (0, 1020 + 32), Y: (0, 1020 + 32)}


@pytest.mark.parametrize(
    "words",
    [
        [Step.RANGE, 64, 1, 0],
        [Step.RANGE, 0, 0, 0],
        [Step.GRID, 32, 3, 0],
        [Step.PARAMETER, 64, 0, -8],
        [Step.RANGE, 64, 0, 0, Step.ADD, 64, 0, 1],
        [Step.RANGE, 64, 0, 0, len(Step), 64, 0, 0],
        [Step.RANGE, 64, 0, 0] * 1025,
        [Step.RANGE, 64, 0, 0] + [Step.REACH, 64, 0, 0] * 65,
    ],
)
def test_a_wrong_program_is_refused(bounds: ctypes.CDLL, words: list[int]) -> None:
    assert not bounds.bounds_are_valid(array(ctypes.c_int64, words), ctypes.c_size_t(len(words) // 4))


def test_the_steps_are_those_of_the_watch() -> None:
    names = re.findall(r"^    STEP_(\w+)", (ROOT / "watch" / "bounds.h").read_text(), re.MULTILINE)
    assert dict(enumerate(names)) == {step.value: step.name for step in Step}


# ---- Random kernels, each of which is written both as IR and as functions that run it ----

State = dict[str, int]
Action = Callable[[State], None]


def wrapped(value: int, bits: int = 32) -> int:
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def unsigned(value: int) -> int:
    return value % (1 << 32)


def quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


BINARY = {
    "addi": int.__add__,
    "subi": int.__sub__,
    "muli": int.__mul__,
    "divsi": quotient,
    "remsi": lambda a, b: a - b * quotient(a, b),
    "divui": lambda a, b: unsigned(a) // unsigned(b),
    "remui": lambda a, b: unsigned(a) % unsigned(b),
    "minsi": min,
    "maxsi": max,
    "minui": lambda a, b: min(a, b, key=unsigned),
    "maxui": lambda a, b: max(a, b, key=unsigned),
    "andi": int.__and__,
    "ori": int.__or__,
    "xori": int.__xor__,
}
SHIFTS = {"shli": int.__lshift__, "shrsi": int.__rshift__, "shrui": lambda a, b: unsigned(a) >> b}
POINTER = "!tt.ptr<f16>"


def run(actions: list[Action], state: State) -> None:
    for action in actions:
        action(state)


class RandomKernel:
    """All its values are scalars, and `%lane` stands for each element of a range in turn."""

    def __init__(self, seed: int) -> None:
        self.random, self.touched, self._names = random.Random(seed), [], itertools.count()
        self.lines = [
            "module {",
            f"tt.func public @k(%x: {POINTER}, %y: {POINTER}, %a: i32, %b: i32) {{",
            "%lane = tt.make_range {end = 3 : i32, start = 0 : i32} : tensor<3xi32>",
            "%i = tt.get_program_id x : i32",
            "%j = tt.get_program_id y : i32",
            "%n = tt.get_num_programs x : i32",
        ]
        self.actions = self._block(["%a", "%b", "%lane", "%i", "%j", "%n"], ["%x", "%y"], depth=0)
        self.lines += ["tt.return", "}", "}"]

    def _define(self, actions: list[Action], text: str, compute: Callable[[State], int]) -> str:
        name = f"%v{next(self._names)}"
        self.lines.append(f"{name} = {text}")
        actions.append(lambda state: state.update({name: compute(state)}))
        return name

    def _constant(self, actions: list[Action], *choices: int) -> str:
        value = self.random.choice(choices)
        return self._define(actions, f"arith.constant {value} : i32", lambda _: value)

    def _binary(self, actions: list[Action], name: str, a: str, b: str) -> str:
        compute = (BINARY | SHIFTS)[name]
        return self._define(actions, f"arith.{name} {a}, {b} : i32", lambda s: wrapped(compute(s[a], s[b])))

    def _advanced(self, actions: list[Action], pointer: str, by: str) -> str:
        text = f"tt.addptr {pointer}, {by} : {POINTER}, i32"
        return self._define(actions, text, lambda s: s[pointer] + 2 * s[by])

    def _number(self, actions: list[Action], numbers: list[str]) -> str:
        a, b, kind = self.random.choice(numbers[-4:]), self.random.choice(numbers), self.random.randrange(10)
        if kind == 0:
            return self._constant(actions, -7, -1, 0, 1, 2, 5, 64, 1 << 30)
        if kind == 1:
            return self._binary(
                actions, self.random.choice(list(SHIFTS)), a, self._constant(actions, 0, 1, 3, 29)
            )
        if kind == 2:
            byte = self._define(actions, f"arith.trunci {a} : i32 to i8", lambda s: wrapped(s[a], 8))
            if self.random.randrange(2):
                return self._define(actions, f"arith.extui {byte} : i8 to i32", lambda s: s[byte] % 256)
            return self._define(actions, f"arith.extsi {byte} : i8 to i32", lambda s: s[byte])
        if kind == 3:
            less = self._define(actions, f"arith.cmpi slt, {a}, {b} : i32", lambda s: s[a] < s[b])
            if self.random.randrange(2):
                return self._define(actions, f"arith.extui {less} : i1 to i32", lambda s: int(s[less]))
            return self._define(
                actions, f"arith.select {less}, {b}, {a} : i32", lambda s: s[b if s[less] else a]
            )
        return self._binary(actions, self.random.choice(list(BINARY)), a, b)

    def _results(self) -> tuple[str, list[str]]:
        name = f"%v{next(self._names)}"
        return f"{name}:2", [f"{name}#0", f"{name}#1"]

    def _branch(
        self, actions: list[Action], numbers: list[str], pointers: list[str], depth: int
    ) -> list[str]:
        a, b = self.random.choices(numbers, k=2)
        less = self._define(actions, f"arith.cmpi slt, {a}, {b} : i32", lambda s: s[a] < s[b])
        (both, results), ways = self._results(), []
        for opening in (f"{both} = scf.if {less} -> (i32, {POINTER}) {{", "} else {"):
            self.lines.append(opening)
            inner = list(numbers), list(pointers)
            ways.append((self._block(*inner, depth + 1), inner[0][-1], inner[1][-1]))
            self.lines.append(f"scf.yield {inner[0][-1]}, {inner[1][-1]} : i32, {POINTER}")
        self.lines.append("}")

        def take(state: State) -> None:
            body, *yielded = ways[not state[less]]
            run(body, state)
            state.update(zip(results, [state[name] for name in yielded], strict=True))

        actions.append(take)
        return results

    def _loop(self, actions: list[Action], numbers: list[str], pointers: list[str], depth: int) -> list[str]:
        first, end, stride, number = self.random.choices(numbers, k=4)
        stride = self._constant(actions, 1, 2, 3) if self.random.randrange(4) else stride
        starts, (both, results) = (number, self.random.choice(pointers)), self._results()
        counter, *carried = (f"%v{next(self._names)}" for _ in range(3))
        self.lines.append(
            f"{both} = scf.for {counter} = {first} to {end} step {stride} "
            f"iter_args({carried[0]} = {starts[0]}, {carried[1]} = {starts[1]}) -> (i32, {POINTER})  : i32 {{"
        )
        body = self._block([*numbers, counter, carried[0]], [*pointers, carried[1]], depth + 1)
        by = self.random.choices([*numbers, counter], k=2)
        yielded = self._binary(body, self.random.choice(["addi", "subi"]), carried[0], by[0])
        yielded = yielded, self._advanced(body, carried[1], by[1])
        self.lines += [f"scf.yield {', '.join(yielded)} : i32, {POINTER}", "}"]

        def repeat(state: State) -> None:
            values, state[counter] = [state[name] for name in starts], state[first]
            for _ in range(40):
                if state[counter] >= state[end]:
                    return state.update(zip(results, values, strict=True))
                state.update(zip(carried, values, strict=True))
                run(body, state)
                values, state[counter] = (
                    [state[name] for name in yielded],
                    wrapped(state[counter] + state[stride]),
                )
            raise TimeoutError

        actions.append(repeat)
        return results

    def _block(self, numbers: list[str], pointers: list[str], depth: int) -> list[Action]:
        actions: list[Action] = []
        for _ in range(self.random.randint(1, 3 if depth else 6)):
            if depth < 2 and self.random.randrange(4) == 0:
                number, pointer = self.random.choice([self._branch, self._loop])(
                    actions, numbers, pointers, depth
                )
                pointers.append(pointer)
            else:
                number = self._number(actions, numbers)
            numbers.append(number)
        address = self._advanced(actions, self.random.choice(pointers[-2:]), numbers[-1])
        self._define(
            actions, f"tt.load {address} : {POINTER}", lambda s: self.touched.append(s[address]) or 0
        )
        pointers.append(address)
        return actions

    def addresses(self, grid: tuple[int, int], a: int, b: int) -> Iterator[int]:
        for i, j, lane in itertools.product(range(grid[0]), range(grid[1]), range(3)):
            self.touched.clear()
            try:
                run(
                    self.actions,
                    {"%x": X, "%y": Y, "%a": a, "%b": b, "%i": i, "%j": j, "%n": grid[0], "%lane": lane},
                )
            except (TimeoutError, ZeroDivisionError):  # what it has touched so far still counts
                pass
            yield from self.touched


@pytest.mark.parametrize("batch", range(4))
def test_the_bounds_contain_every_address(reach, batch: int) -> None:
    bounded = launches = 0
    for seed in range(500 * batch, 500 * (batch + 1)):
        kernel = RandomKernel(seed)
        words = program_for("\n".join(kernel.lines)).words()
        for _ in range(4):
            grid = kernel.random.randint(1, 4), kernel.random.randint(1, 2)
            a, b = kernel.random.choices([-9, -1, 0, 1, 2, 3, 7, 12, 200, (1 << 31) - 2], k=2)
            ranges, launches = reach(words, grid, a, b), launches + 1
            bounded += ranges is not None
            for address in kernel.addresses(grid, a, b) if ranges is not None else ():
                assert any(start <= address - base <= end - 2 for base, (start, end) in ranges.items()), seed
    assert launches / 3 < bounded < launches
