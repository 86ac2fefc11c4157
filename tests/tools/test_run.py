"""`armnn run`: arrays, text, labels and saved tensors."""

import io
import sys

import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter

from armnn_tools import terminal
from armnn_tools.labels import labels_for, read_labels
from armnn_tools.report import CommandError
from tests.support.models import model_path

REF = ("-c", "CpuRef")


def values(outcome):
    assert outcome.code == 0, outcome.err
    return [run["outputs"][0]["values"] for run in outcome.json["runs"]]


def best(outcome):
    assert outcome.code == 0, outcome.err
    return [run["outputs"][0]["top"][0][0] for run in outcome.json["runs"]]


@pytest.fixture
def negate(onnx_file):
    return onnx_file({"x": [1, 2, 3]}, ("Neg", ["x"], "y"))


@pytest.fixture
def subtract(onnx_file):
    return onnx_file({"a": [2], "b": [2]}, ("Sub", ["a", "b"], "d"), ("Neg", ["d"], "y"))


@pytest.mark.parametrize(
    "model",
    [
        "mobilenet_v2_224_int8.tflite",
        "mobilenet_v1_025_224_float.tflite",
        "shufflenet_v2_qlinear.onnx",
    ],
)
def test_the_cat_is_recognised(armnn, model):
    labels = "--labels", model_path("inputs/imagenet_labels.txt")
    outcome = armnn("run", model_path(model), model_path("inputs/cat.jpg"), *labels, *REF)
    assert "Egyptian cat" in outcome.out.splitlines()[2]


@pytest.mark.parametrize(
    "model", ["mnist_cnn_float.onnx", "mnist_lstm_float.tflite", "mnist_lstm_int8.tflite"]
)
def test_each_digit_is_a_run_of_its_own(armnn, model):
    digits = [model_path(f"inputs/digit_{digit}.png") for digit in range(10)]
    outcome = armnn("run", model_path(model), *digits, "--top", 1, "--json", *REF)
    assert [x["index"] for x in best(outcome)] == list(range(10))


def test_state_is_kept_on_request(armnn):
    digit = model_path("inputs/digit_4.png")
    arguments = "run", model_path("mnist_lstm_float.tflite"), digit, digit, "--json", *REF
    fresh, again = values(armnn(*arguments))
    first, second = values(armnn(*arguments, "--keep-state"))
    assert fresh == again == first != second


def test_an_output_feeds_an_input_from_file_to_file(armnn, onnx_file):
    model = onnx_file({"x": [2], "sum": [2]}, ("Add", ["x", "sum"], "next"), ("Neg", ["next"], "y"))
    graph = onnx.load(model)
    graph.graph.output.append(onnx.helper.make_tensor_value_info("next", 1, [2]))
    onnx.save(graph, model)
    np.save("x", np.float32([1, 2]))
    outcome = armnn("run", model, "x.npy", "x.npy", "--state", "sum=next", "--json", *REF)
    assert values(outcome) == [[-1, -2], [-2, -4]]


def test_real_and_stored_values_reach_a_quantized_input(armnn):
    model = model_path("mlperf_ad_int8.tflite")
    interpreter = Interpreter(str(model))
    interpreter.allocate_tensors()
    [source], [result] = interpreter.get_input_details(), interpreter.get_output_details()
    stored = np.random.default_rng(0).integers(-128, 128, (1, 640), np.int8)
    interpreter.set_tensor(source["index"], stored)
    interpreter.invoke()
    expected = interpreter.get_tensor(result["index"])

    real = (stored - np.float64(source["quantization"][1])) * source["quantization"][0]
    for name, array in ("stored", stored), ("real", real):
        np.save(name, array)
        np.savetxt(f"{name}.txt", array)
    found = values(armnn("run", model, "stored.npy", "real.npy", "stored.txt", "--json", *REF))
    found += values(armnn("run", model, "real.txt", "-q", "--json", *REF))
    assert all(x == found[0] for x in found)
    np.testing.assert_allclose(found[0], expected, atol=1)

    scale, zero_point = result["quantization"]
    [dequantized] = values(armnn("run", model, "stored.npy", "--dequantize", "--json", *REF))
    np.testing.assert_allclose(dequantized, (np.array(found[0]) - zero_point) * scale, rtol=1e-6)
    assert "add --quantize" in armnn("run", model, "real.txt", *REF).error
    np.save("loud", real * 100)
    assert "outside the range" in armnn("run", model, "loud.npy", *REF).err


@pytest.mark.parametrize(
    "text",
    [
        "1 2.5 -3 4 5 6",
        "\ufeff1\t2.5\t-3\r\n\r\n4\t5\t6\r\n",
        "1,2.5,-3,\n4, 5, 6",
        '"1","2.5","-3"\n"4","5","6"',
        "1;2.5;-3\r+4;5.;6e0",
    ],
)
def test_numbers_as_people_save_them(armnn, negate, tmp_path, text):
    (tmp_path / "x.dat").write_bytes(text.encode())
    assert values(armnn("run", negate, "x.dat", "--json", *REF)) == [
        [[[-1, -2.5, 3], [-4, -5, -6]]]
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.txt", b"", "has 0 numbers"),
        ("x.txt", b"1 2 3 4 5", "has 5 numbers"),
        ("x.txt", b"1 2 3\n4 five 6", 'line 2: "five" is not a number'),
        ("x.txt", b"1,234 2 3 4 5 6", "give --decimal"),
        ("x.txt", "1 2 3 4 5 6".encode("utf-16"), "save it as UTF-8"),
        ("x.npy", b"1 2 3 4 5 6", "is not a .npy file"),
        ("x.npy", b"", "is not a .npy file"),
        ("x.npz", b"PK", "is not a .npz file"),
        ("x.jpg", b"<html>", "is not a picture"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(armnn, negate, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    error = armnn("run", negate, name, *REF).error
    assert name in error
    assert message in error


def test_decimal_commas_cannot_pass_as_a_longer_input(armnn, onnx_file, tmp_path):
    model = onnx_file({"x": ["n"]}, ("Neg", ["x"], "y"))
    (tmp_path / "x.txt").write_text("1.5\nnan\ninf")
    assert values(armnn("run", model, "x.txt", "--json", *REF)) == [[-1.5, "nan", "-inf"]]
    (tmp_path / "x.txt").write_text("1,5\n2,5")
    assert "not 1,5" in armnn("run", model, "x.txt", *REF).error


def test_arrays_gain_axes_but_are_never_transposed(armnn, negate):
    ramp = np.arange(6.0)
    for name, array in {
        "flat": ramp,
        "rows": ramp.reshape(2, 3),
        "bad": ramp.reshape(3, 2),
    }.items():
        np.save(name, array)
    np.save("pickled", np.array([{}], object))
    outcome = armnn("run", negate, "flat.npy", "bad.npy", "rows.npy", "--json", *REF)
    flat, bad, rows = outcome.json["runs"]
    assert flat["outputs"] == rows["outputs"]
    assert "bad.npy has shape (3, 2)" in bad["error"] in outcome.error
    assert "not a .npy file of numbers" in armnn("run", negate, "pickled.npy", *REF).error


def test_several_inputs(armnn, subtract):
    a, b = np.float32([1, 2]), np.float32([10, 30])
    np.savez("named", b=b, a=a)
    np.savez("ordered", a, b)
    np.savez("other", a=a, c=b)
    np.save("a", a)
    np.savetxt("b.txt", b)
    outcome = armnn("run", subtract, "named.npz", "a.npy", "b.txt", "ordered.npz", "--json", *REF)
    assert values(outcome) == [[9, 28]] * 3
    assert 'takes 2 inputs ("a", "b")' in armnn("run", subtract, "a.npy", *REF).error
    assert "takes ['a', 'b']" in armnn("run", subtract, "other.npz", *REF).error


def test_outputs_and_intermediate_tensors_are_saved(armnn, subtract):
    def saved(path):
        with np.load(path) as archive:
            return {name: array.tolist() for name, array in archive.items()}

    np.savez("one", a=[1.0, 2], b=[10.0, 30])
    np.savez("two", a=[0.0, 0], b=[1.0, 1])
    run = "run", subtract, *REF, "one.npz"
    armnn(*run, "two.npz", "-o", "results")
    assert [saved(f"results/{x}.npz") for x in ("one", "two")] == [{"y": [9, 28]}, {"y": [1, 1]}]
    armnn(*run, "--tensor", "d", "-o", "d.npz")
    assert saved("d.npz") == {"d": [-9, -28]}
    armnn(*run, "--all-tensors", "-o", "all.npz")
    assert saved("all.npz") == {"d": [-9, -28], "y": [9, 28]}

    assert "needs --output" in armnn(*run, "--all-tensors").error
    assert "give --output a folder" in armnn(*run, "two.npz", "-o", "both.npz").error
    assert "2 runs would be saved as" in armnn(*run, "one.npz", "-o", "results").error
    assert "is an input" in armnn(*run, "-o", ".").error


def test_labels_with_and_without_a_background_class():
    labels = read_labels(model_path("inputs/imagenet_labels.txt"))
    for given in labels, labels[1:]:
        assert labels_for(given, 1001)[286] == labels_for(given, 1000)[285] == "Egyptian cat"
    assert labels_for(labels[:11], 10) is None


def test_labels_name_each_row_and_must_fit(armnn, negate, tmp_path):
    np.save("x", np.float32([[3, 1, 2], [0, 5, 6]]))
    (tmp_path / "labels.txt").write_bytes("\ufeffé one \r\n\r\ntwo\r\nthree\r\n\r\n".encode())
    run = "run", negate, "x.npy", "--labels", "labels.txt", *REF
    rows = armnn(*run, "--json").json["runs"][0]["outputs"][0]["top"]
    assert [[x["label"] for x in row] for row in rows] == [
        ["two", "three", "é one"],
        ["é one", "two", "three"],
    ]
    (tmp_path / "labels.txt").write_text("Title\none\ntwo\nthree")
    assert "has 4 labels" in armnn(*run).error


def test_progress_shows_on_a_screen(monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    with terminal.progress("Running", 3) as advance:
        advance()
    assert "1/3" in screen.getvalue()


@pytest.mark.parametrize("classes", [1000, 1001])
def test_an_imagenet_file_with_a_line_lost_or_added_is_refused(classes):
    labels = read_labels(model_path("inputs/imagenet_labels.txt"))
    for damaged, message in [
        (labels[:-1], "lost a line"),
        (labels[:100] + labels[101:], "lost a line"),
        (["Names", *labels[1:-1]], "lost a line"),
        ([*labels[1:], "end"], "one too many"),
    ]:
        with pytest.raises(CommandError, match=message):
            labels_for(damaged, classes)


def test_other_labels_are_shifted_only_with_a_warning(caplog):
    labels = [f"Klasse {number}" for number in range(1000)]
    assert labels_for(labels, 1000) == labels_for(["background", *labels], 1000) == labels
    assert not caplog.text
    assert labels_for(labels, 1001)[1:] == labels
    assert "taken for a background class" in caplog.text
    with pytest.raises(CommandError, match="lost a line"):
        labels_for(["background", *labels[1:]], 1001)


def test_nan_scores_are_reported_and_never_best(armnn, onnx_file):
    model = onnx_file({"x": [1, 3]}, ("Sqrt", ["x"], "y"))
    np.save("some", np.float32([-1, 4, 9]))
    np.save("all", np.full(3, np.nan))
    outcome = armnn("run", model, "some.npy", "all.npy", "--top", 3, "--json", *REF)
    tops = [run["outputs"][0]["top"][0] for run in outcome.json["runs"]]
    assert [[x["index"] for x in top] for top in tops] == [[2, 1], []]
    some, every = outcome.err.splitlines()
    assert some.startswith('armnn: warning: some.npy: 1 of the 3 values of output "y" are NaN')
    assert "the input has such values too" in every


def test_nan_cannot_be_quantized(armnn):
    np.save("x", np.full(640, np.nan))
    assert "has NaN" in armnn("run", model_path("mlperf_ad_int8.tflite"), "x.npy", *REF).error
