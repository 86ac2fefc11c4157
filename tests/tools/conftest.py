import json
from dataclasses import dataclass

import onnx
import pytest
from onnx import helper

from armnn_tools.cli import main


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))

    @property
    def error(self):
        """The message of a command that failed in the proper way."""
        assert self.code == 2
        [line] = self.err.splitlines()
        assert line.startswith("armnn: error: ")
        assert "--traceback" not in line
        return line


@pytest.fixture
def armnn(capfd, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ARMNN_DYNAMIC_BACKENDS_PATH", raising=False)

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        return Outcome(code, *capfd.readouterr())

    return run


@pytest.fixture
def onnx_file(tmp_path):
    """Writes a model of (operator, inputs, output) nodes; float inputs are given as name: shape."""

    def write(inputs, *nodes):
        graph = helper.make_graph(
            [
                helper.make_node(operator, names, [result], result)
                for operator, names, result in nodes
            ],
            "test",
            [helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, inputs[x]) for x in inputs],
            [helper.make_tensor_value_info(nodes[-1][2], onnx.TensorProto.FLOAT, None)],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
        onnx.save(model, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return write


@pytest.fixture
def plugin(tmp_path):
    """Writes a plugin of the backend "Planted", from the source of a class `Backend`."""

    def write(source):
        path = tmp_path / "planted_backend.py"
        path.write_text(
            "import numpy as np\n"
            "from armnn_core.backend import *\n"
            "from armnn_ref.backend import evaluate\n"
            "def GetBackendId(): return 'Planted'\n"
            "def GetVersion(): return (1, 0)\n"
            "def BackendFactory(): return Backend()\n" + source
        )
        return path

    return write
