"""From the files on the command line to a model's input arrays."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from armnn_core import TensorInfo
from armnn_core.backend import Array

from ..axes import image_axes
from ..hints import NO_HINTS, Hints
from ..options import InputOptions
from ..report import CommandError
from .arrays import fit_array, read_npy, read_npz
from .files import is_npz, is_picture, is_text
from .sounds import is_sound, read_sound
from .text import read_records

if TYPE_CHECKING:
    from PIL import Image


@dataclass(frozen=True)
class Frame:
    """The image that a model looked at, to which its boxes and masks refer."""

    size: tuple[int, int]
    """The input's width and height."""
    channels_last: bool
    path: Path | None
    """The picture that it was made from."""

    def picture(self) -> "Image.Image":
        from .pictures import open_picture

        assert self.path
        return open_picture(self.path, "RGB")

    def picture_size(self) -> tuple[int, int]:
        return self.picture().size if self.path else self.size


@dataclass(frozen=True)
class Sample:
    """The inputs of one run by name, and notes on how its pictures and sounds were prepared."""

    windows: Sequence[dict[str, Array]]
    """Several for a sound that is longer than its input, or for rows that run one by one."""
    frame: Frame | None = None
    pictures: Sequence[str] = ()
    sounds: Sequence[str] = ()
    lines: Sequence[int] = ()
    """Of a table: where each row is that gets an answer."""
    columns: Sequence[str] = ()

    @property
    def arrays(self) -> dict[str, Array]:
        return self.windows[0]


def read_sample(
    files: Sequence[Path], expected: Mapping[str, TensorInfo], options: InputOptions, hints: Hints
) -> Sample:
    """The inputs in one group of files."""
    if is_npz(files[0]):
        arrays = read_npz(files[0], expected)
        return Sample([arrays], _frame(arrays, expected, {}, options))
    if len(files) == 1 and is_text(files[0]):
        records = read_records(files[0], expected, options)
        frame = None if records.lines else _frame(records.runs[0], expected, {}, options)
        return Sample(records.runs, frame, lines=records.lines, columns=records.columns)
    columns: dict[str, list[Array]] = {}
    picture_files, pictures, sounds = {}, [], []
    for path, (name, info) in zip(files, expected.items()):
        stated = hints.inputs.get(name, NO_HINTS)
        if is_sound(path):
            columns[name], note = read_sound(path, info, options, stated)
            sounds.append(note)
        elif is_picture(path):
            from .pictures import read_picture

            array, note = read_picture(path, info, options, stated)
            columns[name], picture_files[name] = [array], path
            pictures.append(note)
        elif path.suffix.lower() == ".npy":
            columns[name] = [fit_array(read_npy(path), info, path)]
        else:
            columns[name] = [run[name] for run in read_records(path, {name: info}, options).runs]
    counts = {len(column) for column in columns.values()}
    if len(counts - {1}) > 1:
        raise CommandError(
            f"the sounds or tables among {', '.join(map(str, files))} differ in length"
        )
    rows = itertools.islice(zip(*map(itertools.cycle, columns.values())), max(counts))
    windows = [dict(zip(columns, row)) for row in rows]
    frame = None if sounds else _frame(windows[0], expected, picture_files, options)
    return Sample(windows, frame, pictures, sounds)


def _frame(
    arrays: Mapping[str, Array],
    expected: Mapping[str, TensorInfo],
    picture_files: Mapping[str, Path],
    options: InputOptions,
) -> Frame | None:
    """That of the first picture, or else of the first array that is one image with channels."""
    for name in picture_files or expected:
        axes = image_axes(expected[name], options.layout) or ""
        sizes = dict(zip(axes, arrays[name].shape))
        if picture_files or ("C" in sizes and sizes.get("N") == 1):
            return Frame((sizes["W"], sizes["H"]), axes.endswith("C"), picture_files.get(name))
    return None
