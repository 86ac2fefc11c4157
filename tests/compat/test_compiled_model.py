"""Each test runs against LiteRT's CompiledModel and against ours."""

import importlib

import numpy as np
import pytest

from tests.compat.tflite_files import counter_model
from tests.support.litert import ModelWriter, Operator, computed, fed, write_model

X = np.float32([[1, 2]])


@pytest.fixture(params=["ai_edge_litert", "armnn_compat.litert"])
def litert(request):
    return importlib.import_module(f"{request.param}.compiled_model")


@pytest.fixture
def model(litert):
    is_open = {"shapeSignature": [-1, 2]}
    x, y = fed(X, fields=is_open), computed(shape=X.shape, fields=is_open)
    operators = [Operator("SUB", [x, fed([1.0])], [y])]
    data = ModelWriter().subgraph(operators, signature="less", names=("x", "by", "y")).to_bytes()
    return litert.CompiledModel.from_buffer(data)


def test_descriptions(model):
    assert model.get_signature_list() == {"less": {"inputs": ["x", "by"], "outputs": ["y"]}}
    assert model.get_signature_by_index(0) == {"key": "less", **model.get_signature_list()["less"]}
    assert (model.get_num_signatures(), model.get_signature_index("other")) == (1, -1)
    assert model.get_output_tensor_details("less") == {
        "y": {"name": "t2", "index": 2, "dtype": "float32", "shape": [1, 2]}
    }
    assert model.get_input_buffer_requirements(1) == {"buffer_size": 4, "supported_types": [1]}


def test_runs_by_index_and_by_name_after_a_resize(model):
    for x in X, np.float32([[3, 4], [5, 6], [7, 8]]):
        model.resize_input_tensor_by_name("less", "x", x.shape)
        inputs, (y,) = model.create_input_buffers(0), model.create_output_buffers(0)
        assert y.get_tensor_details() == {"dtype": "float32", "shape": list(x.shape)}
        inputs[0].write(x)
        inputs[1].write(np.float32([1]))
        model.run_by_index(0, inputs, [y])
        assert y.read(x.size, np.float32).tolist() == (x - 1).ravel().tolist()
        inputs[1].write(np.float32([2]))
        model.run_by_name("less", dict(zip(("x", "by"), inputs)), {"y": y})
        assert y.read(2, np.float32).tolist() == (x[0] - 2).tolist()


def test_a_file_without_signatures_and_a_buffer_of_the_program_s(litert, tmp_path):
    data, _ = write_model(Operator("NEG", [fed(X[0])], [computed(shape=(2,))]))
    (path := tmp_path / "model.tflite").write_bytes(data)
    options = litert.Options(cpu_options=litert.CpuOptions(num_threads=1))
    with litert.CompiledModel.from_file(str(path), options=options) as model:
        assert list(model.get_signature_list().values()) == [{"inputs": ["t0"], "outputs": ["t1"]}]
        outputs = model.create_output_buffers(0)
        model.run_by_index(0, [litert.TensorBuffer.create_from_host_memory(X[0])], outputs)
        assert outputs[0].read(2, np.float32).tolist() == [-1, -2]


def test_signatures_share_variables(litert):
    model = litert.CompiledModel.from_buffer(counter_model())

    def call(key, value):
        index = model.get_signature_index(key)
        inputs, outputs = model.create_input_buffers(index), model.create_output_buffers(index)
        inputs[0].write(np.float32([value]))
        model.run_by_index(index, inputs, outputs)
        return outputs[0].read(1, np.float32).item()

    assert [call("read", 2), call("assign", 3), call("read", 2)] == [20, -3, 6]


def test_faults(litert, model, tmp_path):
    (x, by), outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    for call in (
        lambda: litert.CompiledModel.from_file(str(tmp_path / "missing.tflite")),
        lambda: litert.CompiledModel.from_buffer(b"abc"),
        lambda: litert.CompiledModel.from_buffer(counter_model(), litert.HardwareAccelerator.NPU),
        lambda: model.create_input_buffers(4),
        lambda: model.create_input_buffer_by_name("less", "other"),
        lambda: model.resize_input_tensor(0, [3, 3]),
        lambda: model.run_by_index(0, [x], outputs),
        lambda: model.run_by_name("less", {"x": x, "by": by}, {}),
        lambda: x.write(np.float32([1, 2, 3])),
        lambda: x.read(3, np.float32),
    ):
        with pytest.raises(RuntimeError):
            call()
    for values in [1.0], np.float64([1]):
        with pytest.raises(ValueError):
            x.write(values)
