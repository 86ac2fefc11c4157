"""Elementwise programs as OpenCL source."""

from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from armnn_core.backend import Program, Term

from .builder import PlanBuilder
from .launch import C_TYPES, Buffer, Value

APPROXIMATE = frozenset(["sqrt", "exp", "log", "tanh", "erf", "sin", "cos", "power", "atan2"])
"""The primitives whose last bits differ between devices."""

# A kernel's arguments may have to fit 1 KiB, so further numbers go into its source.
_MOST_LITERALS = 48
_PRIMITIVES = files(__package__).joinpath("kernels", "primitives.cl").read_text(encoding="utf-8")

# The C of each primitive. Integers wrap by way of an unsigned type that C does not promote.
_ANY_KIND = {
    "maximum": "GREATER_OF({0}, {1})",
    "minimum": "LESSER_OF({0}, {1})",
    "equal": "{0} == {1}",
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "select": "{0} ? {1} : {2}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
}
_FLOAT = {
    **{name: f"{name}({{0}})" for name in ("floor", "rint", "sqrt", "exp", "log")},
    **{name: f"{name}({{0}})" for name in ("erf", "sin", "cos")},
    "tanh": "saturating_tanh({0})",
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "remainder": "fmod({0}, {1})",
    "negate": "-{0}",
    "abs": "fabs({0})",
    "power": "pow({0}, {1})",
    "atan2": "atan2({0}, {1})",
}
_UNSIGNED = {
    "add": "({wrapping}){0} + ({wrapping}){1}",
    "subtract": "({wrapping}){0} - ({wrapping}){1}",
    "multiply": "({wrapping}){0} * ({wrapping}){1}",
    "divide": "{1} == 0 ? 0 : {0} / {1}",
    "remainder": "{1} == 0 ? 0 : {0} % {1}",
    "negate": "-({wrapping}){0}",
    "abs": "{0}",
    "not": "~{0}",
    "shift_left": "({wrapping}){0} << {1}",
    "shift_right": "{0} >> {1}",
}
_SIGNED = {
    **_UNSIGNED,
    "divide": "{1} == 0 ? 0 : {1} == -1 ? -({wrapping}){0} : {0} / {1}",
    "remainder": "{1} == 0 || {1} == -1 ? 0 : {0} % {1}",
    "abs": "abs({0})",
}
_BY_KIND = {"f": _FLOAT, "i": _SIGNED, "u": _UNSIGNED, "b": {"not": "!{0}"}}


class Formula(NamedTuple):
    """A C function ``formula(FORWARD, x0, x1, ...)``, and the arguments that it adds to a launch.

    It takes one element of each of the program's inputs, and returns the element to store.
    Halves go in and out as floats. Numbers and tables are arguments, so that chains of one
    structure share their code.
    """

    code: str
    reads: dict[str, Buffer]
    values: dict[str, Value]


def translate(plan: PlanBuilder, program: Program, prefix: str = "") -> Formula:
    """The names of the function and its arguments begin with ``prefix``."""
    writer = _Writer(plan, program, prefix)
    body = "".join(map(writer.statement, program.terms))
    inputs = "".join(f", {register_type(x.dtype)} x{i}" for i, x in enumerate(program.inputs))
    function = (
        f"INLINE {register_type(program.output.dtype)} {prefix}formula(PARAMETERS{inputs}) {{\n"
        f"{body}    return t{len(program.terms) - 1};\n}}"
    )
    return Formula(f"{_PRIMITIVES}\n{function}", writer.reads, writer.values)


def register_type(dtype: np.dtype[Any]) -> str:
    """The C type that holds an element once it is loaded."""
    return "float" if dtype.kind == "f" else C_TYPES[dtype]


def zero_point_value(zero_point: int, dtype: np.dtype[Any]) -> np.generic:
    """A zero point in a type that also holds its distance to any value of ``dtype``."""
    return np.int32(zero_point) if dtype.itemsize < 4 else np.int64(zero_point)


class _Writer:
    """Turns terms, in order, into statements, and collects the arguments that those name."""

    def __init__(self, plan: PlanBuilder, program: Program, prefix: str) -> None:
        self.reads: dict[str, Buffer] = {}
        self.values: dict[str, Value] = {}
        self._plan, self._prefix = plan, prefix
        self._result = program.terms[-1]
        self._rough = _rough_erfs(program) if plan.traits.tensor_cores else set()
        self._names: dict[Term, str] = {}
        self._approximate: set[Term] = set()

    def statement(self, term: Term) -> str:
        if term.primitive in APPROXIMATE or self._approximate.intersection(term.operands):
            self._approximate.add(term)
        name = self._names[term] = f"t{len(self._names)}"
        return f"    const {register_type(term.dtype)} {name} = {self._expression(term)};\n"

    def _expression(self, term: Term) -> str:
        operands = [self._names[operand] for operand in term.operands]
        dtype = term.dtype
        match term.primitive:
            case "input":
                return f"x{term.value}"
            case "literal":
                return self._number(np.float32(term.value) if dtype.kind == "f" else term.value)
            case "cast":
                # Storing the result rounds it anyway.
                stored_as_half = term is self._result and dtype == np.float16
                return operands[0] if stored_as_half else _cast(operands[0], term)
            case "dequantize":
                zero_point = self._number(zero_point_value(term.value, term.operands[0].dtype))
                return f"convert_float({operands[0]} - {zero_point})"
            case "quantize":
                zero_point = self._number(zero_point_value(term.value, dtype))
                return f"QUANTIZED({C_TYPES[dtype]}, {operands[0]}, {zero_point})"
            case "lookup":
                table = f"{self._prefix}table{len(self.reads)}"
                self.reads[table] = self._plan.constant(term.value)
                return f"{table}[{operands[0]} + {-np.iinfo(term.operands[0].dtype).min}]"
            case "erf" if term in self._rough:
                return f"rough_erf({operands[0]})"
            case "divide" if dtype.kind == "f" and term not in self._approximate:
                # Rounding may follow, here or in a later layer, and would magnify the last bit.
                return f"rounded_quotient({operands[0]}, {operands[1]})"
        template = _ANY_KIND.get(term.primitive) or _BY_KIND[dtype.kind][term.primitive]
        return template.format(*operands, wrapping="ulong" if dtype.itemsize > 4 else "uint")

    def _number(self, value: np.generic) -> str:
        if len(self.values) == _MOST_LITERALS:
            bits = np.asarray(value).view(f"u{value.itemsize}")
            return f"as_{C_TYPES[value.dtype]}(({C_TYPES[bits.dtype]}){bits.item():#x}UL)"
        name = f"{self._prefix}literal{len(self.values)}"
        self.values[name] = value
        return name


def _rough_erfs(program: Program) -> set[Term]:
    """The error functions that are only added to 1, in a program from halves to halves."""
    if any(x.dtype != np.float16 for x in (*program.inputs, program.output)):
        return set()
    needed_exactly = {program.terms[-1]}
    for term in program.terms:
        has_one = any(x.primitive == "literal" and x.value == 1 for x in term.operands)
        if not (term.primitive == "add" and has_one):
            needed_exactly.update(term.operands)
    return {term for term in program.terms if term.primitive == "erf"} - needed_exactly


def _cast(x: str, term: Term) -> str:
    dtype = term.dtype
    if dtype.kind == "b":
        return f"{x} != 0"
    if dtype.kind == "f":
        return f"rounded_to_half({x})" if dtype == np.float16 else f"convert_float({x})"
    if term.operands[0].dtype.kind != "f":
        return x
    # Drivers differ on convert_T_sat of NaN, and of the first float past the range.
    c_type, limits = C_TYPES[dtype], np.iinfo(dtype)
    return (
        f"isnan({x}) ? 0 : {x} >= {limits.max + 1}.0f ? ({c_type}){limits.max}UL"
        f" : ({c_type})fmax({x}, {limits.min}.0f)"
    )
