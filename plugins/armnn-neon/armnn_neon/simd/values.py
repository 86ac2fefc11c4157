"""Numbers and pointers inside a kernel.

A kernel's Python runs once, while it is compiled. Each operation on a `Value` or a `Pointer` adds
an instruction to the native function, so Python's own loops unroll and its own branches cost
nothing at run time.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from armnn_neon.runtime.target import instruction_set
from armnn_neon.simd import ir

BUILDER: ContextVar[ir.IRBuilder] = ContextVar("builder")
INDEX = np.dtype(np.int64)
BOOL = np.dtype(np.bool_)

Operand: TypeAlias = "Value | int | float"


def builder() -> ir.IRBuilder:
    """The builder of the function that is being compiled."""
    return BUILDER.get()


def llvm_type(dtype: np.dtype[Any], lanes: int = 1) -> ir.Type:
    """The type of a register. One lane is a scalar."""
    if dtype.kind == "f":
        element = {2: ir.HalfType, 4: ir.FloatType, 8: ir.DoubleType}[dtype.itemsize]()
    else:
        element = ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)
    return element if lanes == 1 else ir.VectorType(element, lanes)


def call_symbol(name: str, result: ir.Type, arguments: Sequence[ir.Value]) -> ir.Value:
    """Call an LLVM intrinsic or a C function of this process."""
    module = builder().module
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = module.globals.get(name) or ir.Function(module, signature, name)
    return builder().call(function, arguments)


def constant(number: float, dtype: DTypeLike = INDEX, lanes: int = 1) -> Value:
    """The same number in every lane."""
    kind = np.dtype(dtype)
    number = float(number) if kind.kind == "f" else int(number)
    content = number if lanes == 1 else [number] * lanes
    return Value(ir.Constant(llvm_type(kind, lanes), content), kind, lanes)


def as_index(operand: Operand) -> Value:
    """An integer as the 64-bit scalar that counts and offsets are."""
    return operand.to(INDEX) if isinstance(operand, Value) else constant(operand)


def alike(*operands: Operand) -> list[Value]:
    """Give operands one type: Python numbers take the others' dtype, and scalars are repeated."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    dtype = values[0].dtype if values else INDEX
    if any(value.dtype != dtype for value in values):
        raise TypeError(f"operands of different dtypes: {[str(value.dtype) for value in values]}")
    lanes = max((value.lanes for value in values), default=1)
    return [
        operand.splat(lanes) if isinstance(operand, Value) else constant(operand, dtype, lanes)
        for operand in operands
    ]


def _operator(
    real: str, signed: str, unsigned: str = "", *, swapped: bool = False
) -> Callable[[Value, Operand], Value]:
    def apply(self: Value, other: Operand) -> Value:
        left, right = alike(other, self) if swapped else alike(self, other)
        instruction = {"f": real, "i": signed}.get(self.dtype.kind, unsigned or signed)
        return left.like(getattr(builder(), instruction)(left.ir, right.ir))

    return apply


def _comparison(relation: str) -> Callable[[Value, Operand], Value]:
    def apply(self: Value, other: Operand) -> Value:
        left, right = alike(self, other)
        real = "fcmp_unordered" if relation == "!=" else "fcmp_ordered"
        instruction = {"f": real, "i": "icmp_signed"}.get(self.dtype.kind, "icmp_unsigned")
        return Value(getattr(builder(), instruction)(relation, left.ir, right.ir), BOOL, left.lanes)

    return apply


class Value:
    """A scalar or a vector of any length. Integers wrap; `//` and `%` truncate, as in C."""

    def __init__(self, register: ir.Value, dtype: DTypeLike, lanes: int = 1) -> None:
        self.ir = register
        self.dtype = np.dtype(dtype)
        self.lanes = lanes

    __array_ufunc__ = None  # A NumPy scalar on the left defers to the operators below.
    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__ = _operator("fsub", "sub")
    __rsub__ = _operator("fsub", "sub", swapped=True)
    __truediv__ = _operator("fdiv", "")
    __rtruediv__ = _operator("fdiv", "", swapped=True)
    __floordiv__ = _operator("", "sdiv", "udiv")
    __mod__ = _operator("frem", "srem", "urem")
    __and__ = _operator("", "and_")
    __or__ = _operator("", "or_")
    __xor__ = _operator("", "xor")
    __lshift__ = _operator("", "shl")
    __rshift__ = _operator("", "ashr", "lshr")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")
    equals = _comparison("==")
    differs = _comparison("!=")

    def __neg__(self) -> Value:
        return self.like(builder().fneg(self.ir)) if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> Value:
        return self ^ (1 if self.dtype == BOOL else -1)

    def __bool__(self) -> bool:
        raise TypeError("a Value is not known until the kernel runs: use `when` or `select`")

    def __getitem__(self, lanes: Operand | slice) -> Value:
        """One lane, or a slice of the lanes."""
        if isinstance(lanes, slice):
            return self.shuffle(range(self.lanes)[lanes])
        if self.lanes == 1:
            return self
        return Value(builder().extract_element(self.ir, as_index(lanes).ir), self.dtype)

    def like(self, register: ir.Value) -> Value:
        """Another register of this type."""
        return Value(register, self.dtype, self.lanes)

    def splat(self, lanes: int) -> Value:
        """A scalar in every lane."""
        if self.lanes not in (1, lanes):
            raise TypeError(f"a vector of {self.lanes} lanes meets one of {lanes}")
        return self if self.lanes == lanes else self.shuffle([0] * lanes)

    def shuffle(self, lanes: Sequence[int], other: Value | None = None) -> Value:
        """The given lanes of this value followed by `other`, which has the same type."""
        first = self.as_vector()
        second = first if other is None else other.as_vector()
        mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
        picked = builder().shuffle_vector(first, second, mask)
        result = builder().bitcast(picked, llvm_type(self.dtype, len(lanes)))
        return Value(result, self.dtype, len(lanes))

    def view(self, dtype: DTypeLike) -> Value:
        """The same bits as another dtype."""
        kind = np.dtype(dtype)
        lanes = self.lanes * self.dtype.itemsize // kind.itemsize
        return Value(builder().bitcast(self.ir, llvm_type(kind, lanes)), kind, lanes)

    def to(self, dtype: DTypeLike) -> Value:
        """Convert as C does. A float must be in the range of the integer it is cut to."""
        source, target = self.dtype, np.dtype(dtype)
        if source == target:
            return self
        if target == BOOL:
            return self.differs(0)
        wider = source == BOOL or target.itemsize > source.itemsize
        if source.kind == "f" and target.kind == "f":
            instruction = "fpext" if wider else "fptrunc"
        elif source.kind == "f":
            instruction = "fptosi" if target.kind == "i" else "fptoui"
        elif target.kind == "f":
            instruction = "sitofp" if source.kind == "i" else "uitofp"
        elif wider:
            instruction = "sext" if source.kind == "i" else "zext"
        else:
            instruction = "trunc"
        register = getattr(builder(), instruction)(self.ir, llvm_type(target, self.lanes))
        return Value(register, target, self.lanes)

    def as_vector(self) -> ir.Value:
        if self.lanes > 1:
            return self.ir
        return builder().bitcast(self.ir, ir.VectorType(self.ir.type, 1))


class Pointer:
    """The address of elements of one dtype, which need no alignment. Offsets count elements."""

    def __init__(self, register: ir.Value, dtype: DTypeLike) -> None:
        self.ir = register
        self.dtype = np.dtype(dtype)

    @classmethod
    def at(cls, address: Value, dtype: DTypeLike) -> Pointer:
        """The pointer that an integer holds."""
        return cls(builder().inttoptr(address.ir, ir.PointerType()), dtype)

    @property
    def address(self) -> Value:
        """This pointer as an integer."""
        return Value(builder().ptrtoint(self.ir, llvm_type(INDEX)), INDEX)

    def __add__(self, offset: Operand) -> Pointer:
        if isinstance(offset, int) and offset == 0:
            return self
        element = ir.ArrayType(ir.IntType(8), self.dtype.itemsize)
        return self.like(builder().gep(self.ir, [as_index(offset).ir], source_etype=element))

    def __sub__(self, offset: Operand) -> Pointer:
        return self + -offset

    def __getitem__(self, offset: Operand) -> Value:
        return (self + offset).load()

    def __setitem__(self, offset: Operand, value: Operand) -> None:
        (self + offset).store(value if isinstance(value, Value) else constant(value, self.dtype))

    def like(self, register: ir.Value) -> Pointer:
        """Another pointer to this dtype."""
        return Pointer(register, self.dtype)

    def view(self, dtype: DTypeLike) -> Pointer:
        """The same address with another dtype."""
        return Pointer(self.ir, dtype)

    def load(self, lanes: int = 1) -> Value:
        """Read consecutive elements."""
        if self.dtype == BOOL:
            return self.view(np.uint8).load(lanes).to(BOOL)
        register = builder().load(self.ir, align=1, typ=llvm_type(self.dtype, lanes))
        return Value(register, self.dtype, lanes)

    def store(self, value: Value) -> None:
        """Write all the lanes of a value."""
        if value.dtype != self.dtype:
            raise TypeError(f"a {value.dtype} value is stored through a {self.dtype} pointer")
        stored = value.to(np.uint8) if value.dtype == BOOL else value
        if instruction_set().family == "arm" and (stored.dtype.itemsize, stored.lanes) == (1, 4):
            stored = stored.view(np.int32)  # LLVM takes so short a vector apart byte by byte.
        builder().store(stored.ir, self.ir, align=1)

    def field(self, name: str) -> Pointer:
        """One field of the structured element here."""
        assert self.dtype.fields
        dtype, offset = self.dtype.fields[name][:2]
        return (self.view(np.uint8) + offset).view(dtype)

    def record(self) -> SimpleNamespace:
        """Read the structured element here. Fields that go unused cost nothing."""
        return SimpleNamespace(**{name: self.field(name).load() for name in self.dtype.names or ()})
