"""Reads a kernel in Triton's first IR, as far as is needed to tell where its addresses come from."""

import dataclasses
import re
from collections import ChainMap


class Unproved(Exception):
    """The kernel may reach any memory, for all that can be told."""


@dataclasses.dataclass(eq=False)
class Op:
    name: str
    text: str  # what follows the name, without strings and locations
    operands: list["Value"]
    arguments: list["Value"] = dataclasses.field(default_factory=list)  # that it gives to its region
    yields: list[list["Value"]] = dataclasses.field(default_factory=list)  # of each region


@dataclasses.dataclass(eq=False)
class Value:
    op: Op
    index: int
    is_argument: bool = False


@dataclasses.dataclass
class Kernel:
    parameter_types: list[str]
    accesses: list[Op]  # the first operand of each is its address
    polls: bool = False  # an access lies in a `while` loop, which may be waiting for the host


_ACCESSES = {"tt.load", "tt.store", "tt.atomic_rmw", "tt.atomic_cas"}
# These neither touch global memory nor make a pointer of anything but a pointer.
_HARMLESS = re.compile(
    r"""(arith|math)\.\w+ | scf\.(if|for|while|condition|yield) | cf\.(cond_)?br | (gpu|ttg)\.barrier
    | llvm\.intr\.assume | ub\.poison | tt\.(addptr|assert|bitcast|broadcast|cat|clampf|dot|dot_scaled
    |expand_dims|fp_to_fp|gather|get_num_programs|get_program_id|histogram|join|make_range|mulhiui
    |precise_divf|precise_sqrt|print|ptr_to_int|(reduce|scan)(\.return)?|reshape|return|splat|split|trans
    |unsplat)""",
    re.VERBOSE,
)
_NAME = r"%[\w$.-]+"
_STATEMENT = re.compile(rf'(?:((?:{_NAME}(?::\d+)?(?:, )?)+) = )?"?([a-z]\w*\.[\w.]+)"?(.*)')
_LOCATION = re.compile(r" ?\bloc\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")
_PARAMETER = re.compile(rf"({_NAME}): (!tt\.ptr<\w+(?:, \d)?>|(?:i|f|bf)\d+)(?: {{[^{{}}]*}})?(?:, |$)")
_SCOPE = ChainMap[str, Value]


def _plain(text: str) -> str:
    return _LOCATION.sub("", re.sub(r'"[^"]*"', '""', text)).partition("//")[0].strip()


def _is_arithmetic_of_cuda(name: str, text: str) -> bool:
    return name == "tt.extern_elementwise" and 'symbol = "__nv_' in text and "!tt.ptr" not in text


def _define_arguments(op: Op, names: list[str], scope: _SCOPE) -> None:
    op.arguments = [Value(op, index, is_argument=True) for index in range(len(names))]
    scope.update(zip(names, op.arguments, strict=True))


def _read_header(line: str, scope: _SCOPE) -> list[str]:
    header = re.fullmatch(r"tt\.func public @\S+?\((.*)\)(?: attributes {[^{}]*})? {", _plain(line))
    if not header or _PARAMETER.sub("", header[1]):
        raise Unproved("its parameters are not all pointers and numbers")
    parameters = _PARAMETER.findall(header[1])
    _define_arguments(Op("tt.func", "", []), [name for name, _ in parameters], scope)
    return [kind for _, kind in parameters]


def _read_statement(line: str, scope: _SCOPE) -> tuple[Op, list[str]]:
    """Also gives the names that the op's region gets from it."""
    statement = _STATEMENT.fullmatch(line)
    if not statement:
        raise Unproved(f"cannot read {line}")
    results, name, rest = statement.groups()
    if not (name in _ACCESSES or _HARMLESS.fullmatch(name) or _is_arithmetic_of_cuda(name, rest)):
        raise Unproved(f"it has {name}")
    text = _plain(rest)
    uses = re.findall(rf"({_NAME}(?:#\d+)?)( =)?", text)
    if any(used not in scope for used, is_bound in uses if not is_bound):
        raise Unproved(f"a value is used before its definition in {line}")
    op = Op(name, text, [scope[used] for used, is_bound in uses if not is_bound])
    defined = []
    for result, count in re.findall(rf"({_NAME})(?::(\d+))?", results or ""):
        defined += [f"{result}#{index}" for index in range(int(count))] if count else [result]
    scope.update({result: Value(op, index) for index, result in enumerate(defined)})
    return op, [used for used, is_bound in uses if is_bound]


def read(text: str) -> Kernel:
    """Raises Unproved unless every op is one that is known to be harmless, or a plain access."""
    lines = [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#loc")]
    if len(lines) < 4 or not lines[0].startswith("module "):
        raise Unproved("it is no module")
    scope: _SCOPE = ChainMap()
    kernel = Kernel(_read_header(lines[1], scope), [])
    around: list[Op] = []
    for line in lines[2:-2]:
        if line.startswith("^"):
            _define_arguments(Op("block", "", []), re.findall(_NAME, _plain(line)), scope)
        elif line.startswith("}"):
            if not around:
                raise Unproved("it has several functions")
            scope = scope.parents
            if _plain(line).endswith("{"):
                scope = scope.new_child()
            else:
                around.pop()
        else:
            op, names = _read_statement(line, scope)
            if op.name in _ACCESSES:
                kernel.accesses.append(op)
                kernel.polls |= any(outer.name == "scf.while" for outer in around)
            if op.name == "scf.yield":
                around[-1].yields.append(op.operands)
            if op.text.endswith("{"):
                around.append(op)
                scope = scope.new_child()
                _define_arguments(op, names, scope)
    if around or not all(line.startswith("}") for line in lines[-2:]):
        raise Unproved("it is cut short")
    return kernel
