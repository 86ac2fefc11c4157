"""Text files of numbers, for inputs with open and with fixed sizes."""

import numpy as np
import pytest

from armnn_core import TensorInfo
from armnn_tools.inputs.text import read_numbers
from armnn_tools.report import CommandError

VALUES = np.random.default_rng(0).standard_normal((2, 640)).round(4)


@pytest.fixture
def read(tmp_path):
    def read(content, *shape, **layout):
        path = tmp_path / "x.csv"
        path.write_text(content) if isinstance(content, str) else np.savetxt(
            path, content, **layout
        )
        return read_numbers(path, TensorInfo(shape, "float32"), real=False)

    return read


@pytest.mark.parametrize("shape", [(None, 640), (None, None), (2, None), (None, 20, 32), (2, 640)])
@pytest.mark.parametrize("delimiter", [",", ", ", ";", "\t"])
@pytest.mark.parametrize("fmt", ["%.18e", "%g", "%d"])
def test_each_line_is_an_item_of_the_batch(read, shape, delimiter, fmt):
    values = np.rint(100 * VALUES) if fmt == "%d" else VALUES
    found = read(values, *shape, delimiter=delimiter, fmt=fmt)
    np.testing.assert_array_equal(found.reshape(2, 640), values.astype(np.float32))
    assert len(found) == 2


@pytest.mark.parametrize(
    ("text", "shape", "expected"),
    [
        ("101,2054,102\n", (1, None), [[101, 2054, 102]]),
        ("1.5,2.5", (None,), [1.5, 2.5]),
        ("1,2\n3,4\n", (None, 2), [[1, 2], [3, 4]]),
        ("1\n2\n3\n4", (None, 2), [[1, 2], [3, 4]]),
        ("1 2\n3 4\n5", (None, 5), [[1, 2, 3, 4, 5]]),
        ("1,2,3,\n4,5,6,\n,,,\n", (None, 3), [[1, 2, 3], [4, 5, 6]]),
    ],
)
def test_layouts_that_can_only_mean_one_thing(read, text, shape, expected):
    assert read(text, *shape).tolist() == expected


@pytest.mark.parametrize("shape", [(None, 640), (1, 640), (1, 1280), (None,), (1, None)])
@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("delimiter", [" ", ","])
def test_an_index_column_is_named(read, shape, first, delimiter):
    table = np.column_stack([first + np.arange(640), VALUES[0]])
    with pytest.raises(CommandError, match=r"2 columns.* is an index"):
        read(table, *shape, delimiter=delimiter, fmt=["%d", "%.4f"])


@pytest.mark.parametrize(
    ("content", "shape", "message"),
    [
        (VALUES.T, (None, 640), "640 lines of 2 columns: transpose it"),
        (VALUES.T, (2, 640), "640 lines of 2 columns: transpose it"),
        (VALUES.T, (1, None), "640 lines of 2 columns"),
        ("0 1.5\n1\n2 3.5", (None,), "3 lines of 1 to 2 columns"),
        ("1,5;2,5\n3,5;4,5", (None, 4), "write 1.5, not 1,5"),
        ("1,5\n2\n3,5", (None,), "write 1.5, not 1,5"),
        ("1.234,5 2.345,5", (None,), "write 1.5, not 1,5"),
        ("1.5,,2.5", (None,), "an empty cell"),
        ("0,1,2,3,4,5,6,7\n" + "0.5," * 7 + "0.5", (None, 8), "a line of column numbers"),
    ],
)
def test_what_could_be_misread_is_refused(read, content, shape, message):
    with pytest.raises(CommandError, match=message):
        read(content, *shape)
