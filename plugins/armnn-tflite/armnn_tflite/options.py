"""The options of builtin and custom operators, as dictionaries."""

import re
import struct
from functools import cache
from typing import Any

from flatbuffers import Builder

from . import schema
from .tables import Table

_NOT_FIELDS = re.compile(r"Init|GetRootAs\w*|\w+(BufferHasIdentifier|Length|IsNone)")
_MAX_CUSTOM_FIELDS = 256
_NEWER_FIELDS = {("FullyConnectedOptions", "5"): "quant_spec"}


def builtin_options(class_name: str, table: Table) -> tuple[dict[str, Any], tuple[str, ...]]:
    """All fields, and the names of those that differ from their defaults or are unknown."""
    member = getattr(schema, class_name)()
    member.Init(table.source.data, table.position)
    options, (defaults, slot_count) = _fields(class_name, member), _defaults(class_name)
    table.source.spend(sum(len(x) for x in options.values() if isinstance(x, str | tuple)))
    newer = [x for x in table.present if int(x) >= slot_count]
    return options, (
        *(name for name, value in options.items() if value != defaults[name]),
        *(_NEWER_FIELDS.get((class_name, x), f"number {x}") for x in newer),
    )


def _fields(class_name: str, member: Any) -> dict[str, Any]:
    fields = {}
    for name, getter in _getters(class_name).items():
        value = getattr(member, getter)()
        if getter.endswith("AsNumpy"):  # It gives 0 for a vector that is left out.
            value = () if isinstance(value, int) else tuple(value.tolist())
        fields[name] = value.decode(errors="replace") if isinstance(value, bytes) else value
    return fields


@cache
def _getters(class_name: str) -> dict[str, str]:
    """The name of each field of a generated class, with the method that reads it whole."""
    methods = [name for name in vars(getattr(schema, class_name)) if name[0].isupper()]
    return {
        re.sub(r"(?<!^)(?=[A-Z])", "_", method.removesuffix("AsNumpy")).lower(): method
        for method in methods
        if not _NOT_FIELDS.fullmatch(method) and f"{method}AsNumpy" not in methods
    }


@cache
def _defaults(class_name: str) -> tuple[dict[str, Any], int]:
    """The fields of an empty table, and how many slots the `tflite` package knows it to have."""
    schema.generated(class_name).Start(builder := Builder(0))
    slot_count = len(builder.current_vtable)
    builder.Finish(builder.EndObject())
    empty = getattr(schema, class_name).GetRootAs(builder.Output())
    return _fields(class_name, empty), slot_count


def custom_options(data: bytes) -> dict[str, Any]:
    """The bytes themselves and, if they are a FlexBuffers map, its numbers and strings.

    Nested values stay in the bytes: in a damaged map they can expand without bound.
    """
    from flatbuffers import flexbuffers

    try:
        fields = flexbuffers.GetRoot(data).AsMap
        keys, values = fields.Keys, fields.Values
        scalars = {
            keys[index].AsKey: value.Value
            for index in range(min(len(keys), _MAX_CUSTOM_FIELDS))
            if (value := values[index]).IsNumeric or value.IsBool or value.IsString
        }
    except (ValueError, TypeError, LookupError, OverflowError, struct.error):
        scalars = {}  # A custom operator may use any encoding.
    return {**scalars, "custom_options": data}
