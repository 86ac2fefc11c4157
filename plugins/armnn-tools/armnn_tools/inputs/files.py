"""Which of the files and folders on the command line make up each run."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from armnn_core import TensorInfo

from ..options import TableOptions
from ..report import CommandError
from .columns import names_in
from .sounds import is_sound
from .tables import key, read_table

_ARRAY_SUFFIXES = (".npy", ".npz")
_TEXT_SUFFIXES = ("", ".txt", ".csv", ".tsv")


def is_npz(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def is_picture(path: Path) -> bool:
    if path.suffix.lower() in _ARRAY_SUFFIXES + _TEXT_SUFFIXES or is_sound(path):
        return False  # Without the time that Pillow takes to import its formats.
    from PIL import Image

    return Image.registered_extensions().get(path.suffix.lower()) in Image.OPEN


def is_text(path: Path) -> bool:
    return not (path.suffix.lower() in _ARRAY_SUFFIXES or is_sound(path) or is_picture(path))


def group_files(
    paths: Sequence[Path], expected: Mapping[str, TensorInfo], options: TableOptions
) -> list[list[Path]]:
    """The files of each run: one .npz, one table, or one file for each input.

    A folder stands for its files. For several inputs, those of as many folders are paired in order,
    and a single file beside them serves each run.
    """
    groups: list[list[Path]] = []
    rest = [_inputs_in(path) if path.is_dir() else [path] for path in paths]
    while rest:
        first = rest[0][0]
        is_alone = len(paths) == 1 and is_text(first)
        count = (
            1 if is_alone or is_npz(first) or _has_all(first, expected, options) else len(expected)
        )
        count = min(count, len(expected))
        columns, rest = rest[:count], rest[count:]
        if not count or len(columns) < count or (count > 1 and any(is_npz(x[0]) for x in columns)):
            names = ", ".join(f'"{name}"' for name in expected)
            raise CommandError(
                f"the model takes {len(expected)} inputs ({names}); "
                "give each run that many files, in this order, or one .npz or table"
            )
        runs = max(map(len, columns))
        if any(len(column) not in (1, runs) for column in columns):
            counts = " and ".join(str(len(column)) for column in columns)
            raise CommandError(f"the inputs have {counts} files, which cannot be paired")
        groups += [[column[run % len(column)] for column in columns] for run in range(runs)]
    return groups


def _has_all(path: Path, expected: Mapping[str, TensorInfo], options: TableOptions) -> bool:
    """Whether it is a table whose header names the columns of several inputs."""
    if len(expected) < 2 or not is_text(path) or not path.is_file():
        return False
    names = names_in(expected, options)
    header = set(map(key, read_table(path, options, names).header))
    return len(names) > 1 and header.issuperset(map(key, names))


def _inputs_in(folder: Path) -> list[Path]:
    """Data sets keep notes and labels beside their inputs, so only the likeliest kind is taken."""
    visible = [
        path
        for path in sorted(folder.rglob("*"), key=_in_counting_order)
        if path.is_file() and not any(x.startswith(".") for x in path.relative_to(folder).parts)
    ]
    files = (
        [path for path in visible if is_picture(path) or is_sound(path)]
        or [path for path in visible if is_npz(path)]
        or [path for path in visible if path.suffix.lower() == ".npy"]
        or [path for path in visible if path.suffix.lower() in _TEXT_SUFFIXES]
    )
    if not files:
        raise CommandError(f"{folder} has no pictures, sounds, .npy, .npz, .txt or .csv files")
    if others := sorted(set(visible) - set(files)):
        logging.getLogger("armnn").warning(
            "%s: leaving out %d file(s) of another kind, such as %s",
            *(folder, len(others), others[0].name),
        )
    return files


def _in_counting_order(path: Path) -> list[str | int]:
    """frame2 comes before frame10."""
    return [int(x) if i % 2 else x for i, x in enumerate(re.split(r"([0-9]+)", str(path)))]
