"""Hash tables, as TensorFlow's StaticHashTable and Keras' StringLookup are converted.

A table is filled once, with constants. So its readers are given those constants, and neither the
table nor the operator that fills it is left.
"""

from collections.abc import Mapping
from dataclasses import replace

from armnn_core import ParseException, UnsupportedOperatorException

from .records import ABSENT, OperatorRecord, TensorRecord

HASH_TABLE_OPERATORS = ("HASHTABLE", "HASHTABLE_FIND", "HASHTABLE_IMPORT", "HASHTABLE_SIZE")


class HashTables:
    """Those of one model, by their names."""

    def __init__(self) -> None:
        self._contents: dict[str, list[TensorRecord]] = {}

    def fill(
        self, operator: OperatorRecord, handles: Mapping[int, str], tensors: list[TensorRecord]
    ) -> None:
        """As in LiteRT, only the first HASHTABLE_IMPORT of a table has an effect."""
        name, operands = _name(operator, handles), operator.inputs[1:]
        if len(operands) != 2 or ABSENT in operands:
            raise ParseException(f"{operator.name} needs keys and values")
        contents = self._contents.setdefault(name, [tensors[index] for index in operands])
        if any(x.buffer is None and 0 not in x.shape for x in contents):
            raise UnsupportedOperatorException(f"{name} is not filled with constants")

    def reading(
        self, operator: OperatorRecord, handles: Mapping[int, str], tensors: list[TensorRecord]
    ) -> OperatorRecord:
        """`operator` with the keys and values, which join `tensors`, in the place of the handle."""
        if (name := _name(operator, handles)) not in self._contents:
            raise ParseException(f"{operator.name} reads {name}, which nothing has filled")
        tensors += [replace(x, name=f"{x.name} of {name}") for x in self._contents[name]]
        return replace(operator, inputs=(len(tensors) - 2, len(tensors) - 1, *operator.inputs[1:]))


def _name(operator: OperatorRecord, handles: Mapping[int, str]) -> str:
    if not operator.inputs or operator.inputs[0] not in handles:
        raise ParseException(f"the first input of {operator.name} is not the handle of a table")
    return handles[operator.inputs[0]]
