"""Text files of numbers, as Arm NN's ExecuteNetwork takes them."""

import re
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from functools import partial
from pathlib import Path

import numpy as np

from armnn_core import TensorInfo
from armnn_core.backend import Array

from ..report import CommandError
from .tables import Table

_WORD = re.compile(r'[^\s,;"]+')


def read_lines(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise CommandError(f"{path} is not UTF-8 text; if it is text, save it as UTF-8") from None


def read_numbers(path: Path, info: TensorInfo, *, real: bool) -> Array:
    """Numbers in row-major order, between white space, commas or semicolons. They may be quoted.

    For a quantized input they are the stored integers, unless they are `real`.
    """
    floats = info.dtype.kind in "fc" or (real and info.quantization is not None)
    parse: Callable[[str], float] = _float if floats else _integer_parser(info)
    lines = read_lines(path)
    rows: list[list[float]] = []
    for line_number, line in enumerate(lines, 1):
        try:
            rows.append(list(map(parse, _WORD.findall(line))))
        except ValueError as error:
            raise CommandError(f"{path}, line {line_number}: {error}") from None
    table = Table(path, lines, [row for row in rows if row])
    return table.fit(info, np.dtype(np.float64) if floats else info.dtype)


def _float(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        raise ValueError(f'"{word[:40]}" is not a number') from None


def _integer_parser(info: TensorInfo) -> Callable[[str], int]:
    advice = "; for real values, add --quantize" if info.quantization else ""
    if info.dtype.kind == "b":
        return partial(_integer, low=0, high=1, advice=advice)
    limits = np.iinfo(info.dtype)
    return partial(_integer, low=limits.min, high=limits.max, advice=advice)


def _integer(word: str, *, low: int, high: int, advice: str) -> int:
    """Decimal reads "3.0" and "3e0" too, and all of a 64-bit integer's digits."""
    try:
        number = Decimal(word)
        if low <= number <= high and number == int(number):
            return int(number)
    except InvalidOperation:
        advice = ""
    raise ValueError(f'"{word[:40]}" is not a whole number from {low} to {high}{advice}')
