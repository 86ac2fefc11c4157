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
from .arrays import fit_array

_WORD = re.compile(r'[^\s,;"]+')
_COMMA_BETWEEN_DIGITS = re.compile(r"\d,\d")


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
    numbers: list[float] = []
    for line_number, line in enumerate(lines, 1):
        try:
            numbers += map(parse, _WORD.findall(line))
        except ValueError as error:
            raise CommandError(f"{path}, line {line_number}: {error}") from None
    array = np.array(numbers, np.float64 if floats else info.dtype)
    if not any(map(_COMMA_BETWEEN_DIGITS.search, lines)):
        return fit_array(array, info, path)
    # "1,5" may be one number. Only a known count tells, so open dimensions cannot stretch.
    try:
        return fit_array(array, info.with_shape(size or 1 for size in info.shape), path)
    except CommandError as error:
        raise CommandError(f"{error}; leave no cell empty, and write 1.5, not 1,5") from None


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
