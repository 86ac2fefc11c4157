"""Pictures: turned upright, resized, laid out and scaled to fit an input."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from armnn_core import TensorInfo
from armnn_core.backend import Array

from ..axes import image_axes
from ..hints import NO_HINTS, TensorHints
from ..options import InputOptions, Layout
from ..report import CommandError
from .arrays import quantize

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


@dataclass(frozen=True)
class _Scaling:
    """`(pixel - mean) / std`, with one value for all channels or one for each."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __str__(self) -> str:
        mean, std = (",".join(f"{x:g}" for x in values) for values in (self.mean, self.std))
        return f"--mean {mean} --std {std}"


_ZERO_TO_ONE = _Scaling((0,), (255,))
_AROUND_ZERO = _Scaling((127.5,), (127.5,))
_IMAGENET = _Scaling((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))


def read_picture(
    path: Path, info: TensorInfo, options: InputOptions, hints: TensorHints = NO_HINTS
) -> tuple[Array, str]:
    """The input array, and a note on how it was made."""
    axes = _axes(info, options.layout, path)
    sizes = {"C": 1} | dict(zip(axes, info.shape))
    channels = sizes["C"]
    picture = open_picture(path, _MODES[channels])
    width, height = _size(picture, sizes["W"], sizes["H"])
    pixels = np.atleast_3d(np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR)))

    stated = None if options.mean or options.std else _stated_scaling(info, hints, channels)
    scaling = stated or _scaling(info, options, axes, channels)
    if stated and _stores_pixels(info, stated):
        scaling = None
    if scaling:
        values = quantize((pixels - np.array(scaling.mean)) / scaling.std, info, path)
    else:
        values = (pixels.astype(np.int16) - (128 if info.dtype == np.int8 else 0)).astype(
            info.dtype
        )
    colours = "grey" if channels == 1 else picture.mode
    if (options.bgr or hints.bgr) and channels > 1:
        values, colours = values[..., [2, 1, 0, 3][:channels]], colours.replace("RGB", "BGR")

    if "C" in axes and not axes.endswith("C"):
        values = values.transpose(2, 0, 1)
    actual = {"N": 1, "H": height, "W": width, "C": channels}
    how = scaling or ("pixels - 128" if info.dtype == np.int8 else "raw pixels")
    note = f"{width}x{height} {colours}, {axes}, {how}"
    if stated:
        note += " as the model states" if scaling else f" for the model's own {stated}"
    return values.reshape([actual[x] for x in axes]), note


def _axes(info: TensorInfo, layout: Layout | None, path: Path) -> str:
    if axes := image_axes(info, layout):
        return axes
    raise CommandError(
        f"{path} is a picture, but the input is {info}, which has no axis of 1, 3 or 4 channels"
        + (f" where --layout {layout} puts them" if layout else " beside a height and a width")
    )


def open_picture(path: Path, mode: str) -> Image.Image:
    with path.open("rb") as file:
        try:
            picture = ImageOps.exif_transpose(Image.open(file))
        except UnidentifiedImageError:
            raise CommandError(f"{path} is not a picture in a format that Pillow reads") from None
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise CommandError(f"{path} cannot be read as a picture: {error}") from None
    if picture.mode.startswith("I"):  # Grey of 16 bits, which `convert` would clip.
        picture = Image.fromarray(np.rint(np.asarray(picture) / 257).clip(0, 255).astype(np.uint8))
    if mode != "RGBA" and picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    return picture.convert(mode)


def _size(picture: Image.Image, width: int | None, height: int | None) -> tuple[int, int]:
    """An open dimension keeps the picture's proportions."""
    zoom = width / picture.width if width else height / picture.height if height else 1
    return (
        width or max(1, round(picture.width * zoom)),
        height or max(1, round(picture.height * zoom)),
    )


def _stated_scaling(info: TensorInfo, hints: TensorHints, channels: int) -> _Scaling | None:
    """The model's own normalization, unless it cannot be meant for this input."""
    fits = {len(hints.mean), len(hints.std)} <= {1, channels} and 0 not in hints.std
    usable = fits and (info.dtype.kind == "f" or info.quantization)
    return _Scaling(hints.mean, hints.std) if usable else None


def _stores_pixels(info: TensorInfo, scaling: _Scaling) -> bool:
    """Whether quantizing undoes `scaling`, but for rounding that would only add error."""
    if info.dtype.itemsize != 1:
        return False
    pixels = np.arange(256)[:, None]
    real = (pixels - np.array(scaling.mean)) / scaling.std
    levels = info.with_shape(real.shape).quantize(real).astype(int) - np.iinfo(info.dtype).min
    return bool(np.abs(levels - pixels).max() <= 1)


def _scaling(info: TensorInfo, options: InputOptions, axes: str, channels: int) -> _Scaling | None:
    """How pixels become real values; None if they are stored as they are."""
    takes_real_values = info.dtype.kind == "f" or info.quantization
    if options.mean or options.std:
        if not takes_real_values:
            raise CommandError(f"--mean and --std need a float or quantized input, not {info}")
        scaling = _Scaling(
            _per_channel("--mean", options.mean or "0", channels),
            _per_channel("--std", options.std or "1", channels),
        )
        if 0 in scaling.std:
            raise CommandError("--std must not be 0")
        return scaling
    if info.dtype.itemsize == 1 or not takes_real_values:
        return None
    if channels != 3:
        return _ZERO_TO_ONE
    return _AROUND_ZERO if axes.endswith("C") else _IMAGENET


def _per_channel(flag: str, text: str, channels: int) -> tuple[float, ...]:
    try:
        values = tuple(map(float, text.split(",")))
    except ValueError:
        values = ()
    if len(values) not in (1, channels) or not np.isfinite(values).all():
        raise CommandError(
            f'{flag} is "{text}"; give one number, or one for each of {channels} channel(s)'
        )
    return values
