"""Text files of numbers, for inputs with open and with fixed sizes."""

import numpy as np
import onnx.parser
import pytest

from armnn_core import ContainerInfo, TensorInfo
from armnn_tools.inputs.text import read_records
from armnn_tools.options import InputOptions
from armnn_tools.report import CommandError

VALUES = np.random.default_rng(0).standard_normal((2, 640)).round(4)


@pytest.fixture
def read(tmp_path):
    def read(content, *shape, **layout):
        path = tmp_path / "x.csv"
        path.write_text(content) if isinstance(content, str) else np.savetxt(
            path, content, **layout
        )
        (run,) = read_records(path, {"x": TensorInfo(shape)}, InputOptions()).runs
        return run["x"]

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
        ("1.234,5 2.345,5", (None,), [1234.5, 2345.5]),
        ("1,2 3,4", (4,), [1, 2, 3, 4]),
        ("level\n1\n2", (1, None), [[1, 2]]),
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
        ("1,5;2,5\n3,5;4,5", (None, 3), "has 4 numbers"),
        ("1,234;2,345", (None, 2), r'line 1: "1,234" may be 1234 or 1\.234; give --decimal'),
        ("1.234;2", (None, 2), r'"1\.234" may be 1\.234 or 1234; give --decimal'),
        ("1,5;2.5", (None, 2), 'not a number with the decimal mark ","'),
        ("a,b\n1,2\n3\n4,5", (None, 2), "line 3: it has 1 cells, not 2"),
        ("a,b\n1,2\n3,x", (None, 2), 'line 3: "x" is not a number in the column "b"'),
        ("id,a,b\n7,1,2", (None, 2), r'3 columns \("id", "a", "b"\).* takes 2; .* --columns'),
        ("#DIV/0!,2\n3,4", (None, 2), 'line 1: "#DIV/0!" is not a number'),
        ("n,a,b\nx,1,2\ny,3,4\nTotal,4,6", (None, 2), "line 4: it looks like a row of totals"),
        ("a,b\n", (None, 2), '"a" is not a number'),
        ("1,5\n2\n3,5", (None,), "write 1.5, not 1,5"),
        ("1.5,,2.5", (None,), "an empty cell"),
        ("0,1,2,3,4,5,6,7\n" + "0.5," * 7 + "0.5", (None, 8), "a line of column numbers"),
    ],
)
def test_what_could_be_misread_is_refused(read, content, shape, message):
    with pytest.raises(CommandError, match=message):
        read(content, *shape)


TABLES = {
    "plain": "width,height\n1.5,2\n-3,4000.25\n",
    "no header": "1.5,2\n-3,4000.25",
    "decimal commas": "width;height\r\n1,5;2\r\n-3;4.000,25\r\n",
    "quoted decimal commas": 'width,height\n"1,5",2\n-3,"4000,25"',
    "thousands": 'width\theight\n1.5\t2\n\u22123\t"4,000.25"',
    "bars": "width | height\n1.5 | 2\n-3 | 4000.25",
    "aligned": "width  height\n  1.5       2\n   -3 4000.25",
    "titles": "Boxes, as measured in 2024;\n;\nwidth;height\n1.5;2\n;\n\n-3;4000.25\n;\n",
    "a title and no header": "Boxes\n\n1.5,2\n-3,4000.25",
    "a comment": "# width,height\n1.5,2\n-3,4000.25",
    "a margin": ",,,\n,width,height,\n,1.5,2,\n,-3,4000.25,",
    "an index and labels": ",width,height,kind\n0,1.5,2,flat\n1,-3,4000.25,very tall",
    "joined": "width,height\n1.5,2\nwidth,height\n-3,4000.25",
}
ROWS = [[1.5, 2], [-3, 4000.25]]


@pytest.fixture
def records(tmp_path):
    def records(text, inputs, name="x.csv", **options):
        (tmp_path / name).write_bytes(text.encode())
        found = read_records(tmp_path / name, inputs, InputOptions(**options))
        return [{x: np.asarray(y).tolist() for x, y in run.items()} for run in found.runs]

    return records


@pytest.mark.parametrize("form", TABLES)
def test_a_table_gives_the_same_rows_however_it_was_saved(records, form):
    assert records(TABLES[form], {"x": TensorInfo((None, 2))}) == [{"x": ROWS}]
    assert records(TABLES[form], {"x": TensorInfo((1, 2))}) == [{"x": [row]} for row in ROWS]
    inputs = dict.fromkeys(["Width", "Height"], TensorInfo((None,)))
    assert records(TABLES[form], inputs) == [{"Width": [1.5, -3], "Height": [2, 4000.25]}]


PEOPLE = 'id,Home town,age,f0,f1\n7,"Bonn, DE",31,1,2\n8,007,,3,4\n'
STRINGS = TensorInfo((None, 1), object)


def test_columns_go_to_the_inputs_of_their_names(records, caplog):
    inputs = {"age": TensorInfo((None, 1)), "f": TensorInfo((None, 2)), "Home_town": STRINGS}
    (run,) = records(PEOPLE, inputs)
    np.testing.assert_equal(run["age"], [[31], [np.nan]])
    assert (run["f"], run["Home_town"]) == ([[1, 2], [3, 4]], [["Bonn, DE"], ["007"]])
    assert "1 missing value(s) are taken as NaN, from line 3" in caplog.text
    with pytest.raises(CommandError, match=r'input "town", but .* no such columns; .* "id"'):
        records(PEOPLE, {"town": STRINGS, "age": STRINGS})
    with pytest.raises(CommandError, match='line 3: there is an empty cell in the column "age"'):
        records(PEOPLE, {"age": TensorInfo((None, 1), "int64")})


def test_options_settle_what_a_table_leaves_open(records):
    pairs, single = {"x": TensorInfo((None, 2))}, {"x": TensorInfo((None, 1))}
    assert records(PEOPLE, pairs, columns="f1, id") == [{"x": [[2, 7], [4, 8]]}]
    assert records("1,5\n2,5", single, decimal=",") == [{"x": [[1.5], [2.5]]}]
    assert records("1,234;2", pairs, decimal=".") == [{"x": [[1234, 2]]}]
    assert records("1:2", pairs, separator=":") == [{"x": [[1, 2]]}]
    assert records("2023,2024\n1,2", pairs, header=True) == [{"x": [[1, 2]]}]


def test_a_row_of_missing_values_is_not_taken_for_the_header(records):
    (run,) = records("name,a,b\nAl,NA,NA\nBo,1,2", {"x": TensorInfo((None, 2))})
    np.testing.assert_equal(run["x"], [[np.nan, np.nan], [1, 2]])


def test_texts_are_lines_or_a_column(records):
    texts, expected = {"input": STRINGS}, [{"input": [["well, no"], ["yes"]]}]
    assert records("well, no\n\nyes\n", texts, "x.txt") == expected
    assert records('id,input\n1,"well, no"\n2,yes', texts) == expected
    assert records('id,review\n1,"well, no"\n2,yes', texts, columns="review") == expected
    assert records('review\n"well, no"\nyes', texts, header=True) == expected
    with pytest.raises(CommandError, match="--header, and else --no-header"):
        records('review\n"well, no"\nyes', texts)


def test_a_row_may_be_a_dict(records):
    inputs = {"x": ContainerInfo("map", TensorInfo(()), np.dtype(object))}
    assert records("a,b\n1,\n3,4", inputs) == [{"x": {"a": 1}}, {"x": {"a": 3, "b": 4}}]


CLASSIFIER = """
<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 2]>
classifier (string[N, 1] town, float[N, 1] age) => (string[N] label, seq(map(string, float)) odds) {
    rural = ai.onnx.ml.LabelEncoder<keys_strings = ["Ely"], values_floats = [9.0]>(town)
    features = Concat<axis = 1>(rural, age)
    label, scores = ai.onnx.ml.LinearClassifier<
        classlabels_strings = ["no", "yes"], coefficients = [0.0, 1.0, 1.0, 0.0],
        intercepts = [0.0, 0.0]
    >(features)
    odds = ai.onnx.ml.ZipMap<classlabels_strings = ["no", "yes"]>(scores)
}
"""


def test_a_classifier_gives_one_answer_a_row(armnn, tmp_path):
    onnx.save(onnx.parser.parse_model(CLASSIFIER), tmp_path / "model.onnx")
    (tmp_path / "people.csv").write_text("People\n\nAge;Name;Town\n2,5;Al;Ely\n\n31;Bo;York\n")
    run = "run", "model.onnx", "people.csv", "-c", "CpuRef"
    assert armnn(*run).out.splitlines() == [
        "people.csv (columns Town, Age)",
        "  Line  label  odds",
        "  4     yes    yes 9.0000, no 2.5000",
        "  6     no     no 31.0000, yes 0.0000",
    ]
    label, odds = armnn(*run, "people.csv", "--json").json["runs"][1]["outputs"]
    assert (label["values"], odds["keys"]) == (["yes", "no"], ["no", "yes"])
    assert armnn(*run, "-o", "answers.npz").code == 0
    with np.load(tmp_path / "answers.npz") as saved:
        assert (saved["label"][0], saved["odds"].tolist()) == ("yes", [[2.5, 9], [31, 0]])
    for command in ["inspect"], ["profile"], ["compare", "people.csv", "--own-runtime"]:
        assert armnn(command[0], "model.onnx", *command[1:], "-c", "CpuRef").code == 0
