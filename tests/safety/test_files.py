"""Files that are not what they should be."""

import gzip
import io
import pickle
import zipfile

import pytest

import armnn_core as armnn
from tests.support.backends import load_on
from tests.support.models import model_path

MODELS = "micro_speech_int8.tflite", "mnist_cnn_float.onnx"


def archive(name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as file:
        file.writestr(name, "{}")
    return buffer.getvalue()


NOT_MODELS = {
    "empty": b"",
    "Git LFS pointer": b"version https://git-lfs.example/spec/v1\noid sha256:00\nsize 12\n",
    "HTML": b"\n\n<!DOCTYPE html><html><body>Sign in</body></html>",
    "zip archive": archive("model.onnx"),
    "zip of models": archive("model.tflite"),
    "MediaPipe .task": bytes(2) + archive("geometry.binarypb"),
    "gzip": gzip.compress(b"model"),
    "a Keras file": archive("metadata.json"),
    "HDF5": b"\x89HDF\r\n\x1a\n" + bytes(100),
    "PyTorch": archive("archive/data.pkl"),
    "pickle": pickle.dumps({}),
    "picture": b"\x89PNG\r\n\x1a\n",
    "not a TFLite, ONNX or .pt2": b"Before you start, read this. " * 9,
}


@pytest.mark.parametrize("suffix", [".tflite", ".onnx"])
@pytest.mark.parametrize("kind", NOT_MODELS)
def test_the_error_says_what_the_file_is(tmp_path, kind, suffix):
    file = (tmp_path / "model").with_suffix(suffix)
    file.write_bytes(NOT_MODELS[kind])
    with pytest.raises(armnn.ParseException) as caught:
        armnn.load(file)
    assert str(file) in str(caught.value)
    assert kind in str(caught.value).replace(str(file), "")


@pytest.mark.parametrize("name", MODELS)
def test_the_format_is_known_from_the_content(tmp_path, name):
    misnamed = tmp_path / ("model.onnx" if name.endswith("tflite") else "model.tflite")
    misnamed.write_bytes(model_path(name).read_bytes())
    assert load_on("CpuRef", str(misnamed)).inputs == load_on("CpuRef", model_path(name)).inputs


@pytest.mark.parametrize("share", [0.001, 0.01, 0.3, 0.9])
@pytest.mark.parametrize("name", MODELS)
def test_a_truncated_file_is_refused(name, share):
    data = model_path(name).read_bytes()
    with pytest.raises(armnn.ParseException, match=r"truncated|cut short"):
        load_on("CpuRef", data[: int(share * len(data))])


def test_a_missing_file_a_folder_and_a_number(tmp_path):
    with pytest.raises(FileNotFoundError):
        armnn.load(tmp_path / "missing.tflite")
    with pytest.raises(armnn.ParseException, match="not a file"):
        armnn.load(tmp_path)
    with pytest.raises(armnn.InvalidArgumentException, match="path or bytes"):
        armnn.load(3)


@pytest.mark.parametrize("error", [KeyError, RuntimeError, StopIteration])
@pytest.mark.parametrize("where", ["armnn_onnx.read_model", "armnn_onnx.source.OnnxSource.build"])
def test_whatever_a_parser_raises_is_a_parse_error(monkeypatch, where, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(where, fail)
    with pytest.raises(armnn.ParseException, match=f"is damaged: {error.__name__}"):
        armnn.parse(model_path("mnist_cnn_float.onnx"))
