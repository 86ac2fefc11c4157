"""Drawing a run's boxes or mask over its picture."""

import colorsys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from armnn_core.backend import Array

from ..inputs import Frame
from ..report import CommandError, Document
from ..terminal import printable
from . import Reader
from .segments import as_image, class_map, class_shares

_GOLDEN_RATIO = 0.618034  # Hues that are this far apart never come close again.
_MASK_OPACITY = 0.55
_SMALLEST_SHARE_NAMED = 0.005


def save_picture(
    path: Path, run: Document, outputs: Mapping[str, Array], frame: Frame | None, reader: Reader
) -> None:
    if frame is None or frame.path is None:
        raise CommandError(f"{path} is a picture, but the input is none; save to a .npz instead")
    if "detections" in run:
        picture = _with_boxes(frame.picture(), run["detections"])
    else:
        picture = _from_images(reader.real(outputs), frame, reader)
    picture.save(path)


def _from_images(outputs: Mapping[str, Array], frame: Frame, reader: Reader) -> Image.Image:
    images = {name: x for name in outputs if (x := as_image(outputs[name], frame)) is not None}
    if not images:
        shapes = ", ".join(str(x.shape) for x in outputs.values())
        raise CommandError(
            f"there is nothing to draw: outputs of the shapes {shapes} are not finished boxes, "
            "a mask or a picture; save them to a .npz instead"
        )
    name = max(images, key=lambda name: images[name][..., 0].size)
    image, labels = images[name], reader.labels_of(name)
    classes = class_map(outputs[name], frame, labels)
    if classes is None:
        are_probabilities = np.allclose(image.sum(2), 1, atol=0.02)
        if image.shape[2] == 1 or (image.shape[2] == 3 and not are_probabilities):
            return _as_picture(image)
        classes, labels = image.argmax(2), None
    return _with_mask(frame.picture(), classes, class_shares(classes, labels))


def _as_picture(image: Array) -> Image.Image:
    """Values of about 0 to 1 or 0 to 255 keep their brightness. Any other range is stretched."""
    values = np.nan_to_num(image.astype(np.float32), posinf=0, neginf=0)
    low, high = np.percentile(values, [1, 99])
    for white in 1, 255:
        if -0.1 * white <= low and high <= 1.1 * white and (white == 1 or high > 32):
            low, high = 0, white
            break
    pixels = np.rint(255 * (values - low) / ((high - low) or 1)).clip(0, 255).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if image.shape[2] == 1 else pixels)


def _with_boxes(picture: Image.Image, detections: Sequence[Document]) -> Image.Image:
    canvas, font = ImageDraw.Draw(picture), _font(picture)
    for found in reversed(detections):  # The best one is on top.
        (left, right), (top, bottom) = sorted(found["box"][::2]), sorted(found["box"][1::2])
        colour = _colour(found["index"])
        canvas.rectangle((left, top, right, bottom), None, colour, max(2, max(picture.size) // 200))
        _caption(canvas, (left, top), f"{_name(found)} {found['score']:.2f}", colour, font)
    return picture


def _with_mask(picture: Image.Image, classes: Array, shares: Sequence[Document]) -> Image.Image:
    """Class 0 is the background, which stays as it is. A legend names the others."""
    present, positions = np.unique(classes, return_inverse=True)
    opacity = round(255 * _MASK_OPACITY)
    palette = np.array([(*_colour(x), opacity * (x != 0)) for x in present.tolist()], np.uint8)
    mask = Image.fromarray(palette[positions.reshape(classes.shape)])
    mask = mask.resize(picture.size, Image.Resampling.NEAREST)
    picture.paste(mask, mask=mask)
    canvas, font, top = ImageDraw.Draw(picture), _font(picture), 0
    for share in shares:
        if share["index"] and share["share"] >= _SMALLEST_SHARE_NAMED:
            text = f"{_name(share)} {share['share']:.0%}"
            top = _caption(canvas, (0, top), text, _colour(share["index"]), font)
    return picture


def _caption(
    canvas: ImageDraw.ImageDraw,
    corner: tuple[int, int],
    text: str,
    colour: tuple[int, ...],
    font: ImageFont.FreeTypeFont | ImageFont.ImageFont,
) -> int:
    """Writes on a patch of `colour`, and returns the patch's lower edge."""
    (left, top), margin = corner, 3
    _, _, width, _ = canvas.textbbox((0, 0), text, font)
    bottom = top + int(canvas.textbbox((0, 0), "Ag", font)[3]) + 2 * margin
    canvas.rectangle((left, top, left + width + 2 * margin, bottom), colour)
    canvas.text((left + margin, top + margin), text, "black", font)
    return bottom


def _name(found: Document) -> str:
    return printable(found["label"] or f"class {found['index']}")


def _font(picture: Image.Image) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(max(12, max(picture.size) // 32))


def _colour(index: int) -> tuple[int, ...]:
    """Light enough for black text."""
    return tuple(round(255 * x) for x in colorsys.hsv_to_rgb(index * _GOLDEN_RATIO % 1, 0.7, 1))
