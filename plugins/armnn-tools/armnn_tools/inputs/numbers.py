"""Numbers as people and spreadsheets write them."""

import re
from decimal import Decimal

import numpy as np

from armnn_core import TensorInfo

MISSING = ("", "na", "n/a", "#n/a", "null", "none", "?")
"""What tables have in the place of a value."""

_PLAIN = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_WORDS = {"true": "1", "false": "0"}
_SPELLINGS = str.maketrans("\u2212\u00a0\u202f\u2019", "-  '")
_PATTERNS = {
    mark: re.compile(
        rf"[-+]?(((\d+|[1-9]\d{{0,2}}([{other} ']\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
        r"(e[-+]?\d+)?|nan|inf|infinity)",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}


def spelled(cell: str, mark: str) -> str | None:
    """`cell` as Python writes it, if it is a number with this decimal mark: "1.234,5" is 1234.5."""
    if mark == "." and _PLAIN.fullmatch(cell):
        return cell
    text = cell.strip().lower().translate(_SPELLINGS)
    if not _PATTERNS[mark].fullmatch(text := _WORDS.get(text, text)):
        return None
    return re.sub("[, ']" if mark == "." else "[. ']", "", text).replace(",", ".")


def is_number(cell: str) -> bool:
    return any(spelled(cell, mark) for mark in ".,")


def value_of(cell: str, mark: str, info: TensorInfo, *, real: bool) -> float:
    """For a quantized input, a number is a stored integer unless it is `real`."""
    if not cell:
        raise ValueError("there is an empty cell")
    if (text := spelled(cell, mark)) is None:
        other = f' with the decimal mark "{mark}"' if is_number(cell) else ""
        raise ValueError(f'"{cell[:40]}" is not a number{other}')
    if holds_floats(info, real=real):
        return float(text)
    low, high = (
        (0, 1) if info.dtype == bool else (np.iinfo(info.dtype).min, np.iinfo(info.dtype).max)
    )
    number = Decimal(text)  # It reads "3.0" and "3e0" too, and all of a 64-bit integer's digits.
    if number.is_finite() and low <= number <= high and number == int(number):
        return int(number)
    advice = "; for real values, add --quantize" if info.quantization else ""
    raise ValueError(f'"{cell[:40]}" is not a whole number from {low} to {high}{advice}')


def holds_floats(info: TensorInfo, *, real: bool) -> bool:
    return info.dtype.kind not in "iub" or (real and info.quantization is not None)
