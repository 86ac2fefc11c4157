"""Pictures, fitted to inputs of each type and layout."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from armnn_core import Quantization, TensorInfo
from armnn_tools.inputs.pictures import read_picture
from armnn_tools.options import InputOptions, Layout
from armnn_tools.report import CommandError

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8)
BYTES = TensorInfo((1, 5, 6, 3), np.uint8)
IMAGENET = (PIXELS / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
GREY = np.asarray(Image.fromarray(PIXELS).convert("L"))


@pytest.fixture
def read(tmp_path):
    def read(info, picture=None, exif=b"", **options):
        (picture or Image.fromarray(PIXELS)).save(tmp_path / "x.png", exif=exif)
        array, _ = read_picture(tmp_path / "x.png", info, InputOptions(**options))
        assert array.dtype == info.dtype
        return array

    return read


@pytest.mark.parametrize(
    ("info", "options", "expected"),
    [
        (BYTES, {}, PIXELS[None]),
        (BYTES, {"bgr": True}, PIXELS[None, ..., ::-1]),
        (TensorInfo((5, 6, 3), np.int32), {}, PIXELS),
        (TensorInfo((5, 6, 3), np.int8, Quantization(0.1, 3)), {}, PIXELS - 128.0),
        (TensorInfo((5, 6, 3), np.int16, Quantization(1 / 255)), {}, 2.0 * PIXELS - 255),
        (TensorInfo((5, 6, 3), np.int8, Quantization(1, -128)), {"std": "1"}, PIXELS - 128.0),
        (TensorInfo((None, 5, 6, 3)), {}, PIXELS[None] / 127.5 - 1),
        (TensorInfo((1, 3, None, None)), {}, IMAGENET.transpose(2, 0, 1)[None]),
        (TensorInfo((5, 6, 3)), {"mean": "1,2,3", "std": "2"}, (PIXELS - [1, 2, 3]) / 2),
        (TensorInfo((1, 1, 5, 6)), {}, GREY[None, None] / 255),
        (TensorInfo((None, 5, 6)), {}, GREY[None] / 255),
        (TensorInfo((5, 6), np.uint8), {}, GREY),
    ],
)
def test_scaling_and_layout(read, info, options, expected):
    found = read(info, **options)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_layout_settles_an_ambiguous_shape(read):
    red, info = Image.new("RGB", (9, 9), "red"), TensorInfo((1, 3, 3, 3), np.uint8)
    assert read(info, red)[0, 0, 0].tolist() == [255, 0, 0]
    assert read(info, red, layout=Layout.NCHW)[0, :, 0, 0].tolist() == [255, 0, 0]


def test_an_open_width_keeps_the_proportions(read):
    assert read(TensorInfo((None, 3, 10, None))).shape == (1, 3, 10, 12)


def test_exif_rotation_is_undone(read):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # Turn clockwise to view.
    np.testing.assert_array_equal(read(BYTES, Image.fromarray(np.rot90(PIXELS)), exif)[0], PIXELS)


@pytest.mark.parametrize(
    ("mode", "colour", "expected"),
    [
        ("L", 9, [9, 9, 9]),
        ("1", 1, [255, 255, 255]),
        ("I;16", 100 * 257, [100, 100, 100]),
        ("P", (1, 2, 3), [1, 2, 3]),
        ("RGBA", (1, 2, 3, 255), [1, 2, 3]),
        ("RGBA", (1, 2, 3, 0), [255, 255, 255]),
        ("LA", (0, 51), [204, 204, 204]),
    ],
)
def test_other_modes_become_rgb(read, mode, colour, expected):
    assert read(BYTES, Image.new(mode, (11, 2), colour))[0, 0, 0].tolist() == expected


@pytest.mark.parametrize(
    ("info", "options", "message"),
    [
        (TensorInfo((1, 640)), {}, "no axis of 1, 3 or 4 channels"),
        (BYTES, {"layout": Layout.NCHW}, "where --layout nchw puts them"),
        (BYTES, {"std": "2"}, "need a float or quantized input"),
        (TensorInfo((5, 6, 3)), {"mean": "1,2"}, "one for each of 3"),
        (TensorInfo((5, 6, 3)), {"std": "0"}, "must not be 0"),
    ],
)
def test_refusals(read, info, options, message):
    with pytest.raises(CommandError, match=message):
        read(info, **options)


def test_a_truncated_picture_is_refused(tmp_path):
    Image.fromarray(PIXELS).save(path := tmp_path / "x.png")
    path.write_bytes(path.read_bytes()[:70])
    with pytest.raises(CommandError, match="cannot be read as a picture"):
        read_picture(path, BYTES, InputOptions())
