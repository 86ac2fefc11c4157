"""The options of builtin and custom operators, as dictionaries."""

import re
import struct
from functools import cache
from typing import Any

from flatbuffers import flexbuffers

from . import schema

_NOT_FIELDS = re.compile(r"Init|GetRootAs\w*|\w+(BufferHasIdentifier|Length|IsNone)")
_MAX_CUSTOM_FIELDS = 256


@cache
def option_getters(class_name: str) -> dict[str, str]:
    """The name of each field of a generated options class, with the method that reads it whole."""
    methods = [name for name in vars(getattr(schema, class_name)) if name[0].isupper()]
    return {
        re.sub(r"(?<!^)(?=[A-Z])", "_", method.removesuffix("AsNumpy")).lower(): method
        for method in methods
        if not _NOT_FIELDS.fullmatch(method) and f"{method}AsNumpy" not in methods
    }


def custom_options(data: bytes) -> dict[str, Any]:
    """The bytes themselves and, if they are a FlexBuffers map, its numbers and strings.

    Nested values stay in the bytes: in a damaged map they can expand without bound.
    """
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
