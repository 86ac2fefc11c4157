"""Names from a model stay text, wherever they are shown or saved."""

import json
import shutil
import subprocess
import zipfile
from pathlib import PurePosixPath
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pytest

from armnn_tools.terminal import printable
from tests.support.models import unavailable

NAMES = [
    "\x1b[2J\x1b]0;title\x07\x9b1m",
    "[bold red]x[/] [/nope] :smile:",
    'a"]; extra [label="b',
    "\\N\\l &lt; <b>{x|y}\\",
    "two\nlines\r\u202e",
    "../../escaped",
    "/absolute/%2F",
    "allow_pickle",
    "层",
]
REF = ("-c", "CpuRef")


@pytest.fixture(params=NAMES, ids=ascii)
def name(request):
    return request.param


@pytest.fixture
def model(armnn, onnx_file, name):
    np.save("x", np.float32([1, 2]))
    return onnx_file({f"in {name}": [2]}, ("Neg", [f"in {name}"], name))


def test_on_the_terminal(armnn, model, name, plugin):
    wrong = plugin("def Backend(): return FunctionBackend('Planted', {'Negate': lambda _, x: x})")
    for arguments in [
        ("inspect", model, *REF),
        ("run", model, "x.npy", *REF),
        ("profile", model, *REF),
        ("compare", model, "-b", wrong, "-c", "Planted"),
        ("inspect", model, "-s", "unknown=1", *REF),
    ]:
        outcome = armnn(*arguments)
        text = outcome.out + outcome.err
        assert printable(name) in text
        assert text.replace("\n", "").isprintable()


def test_in_json(armnn, model, name, tmp_path):
    outcome = armnn("profile", model, *REF, "--json", "--trace", "trace.json")
    assert outcome.out.strip().isprintable()
    assert outcome.json["steps"][0]["names"] == [name]
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"][1]["name"] == name


def test_in_a_drawing(armnn, model, name):
    if not shutil.which("dot"):
        unavailable("Graphviz is not installed")
    armnn("inspect", model, *REF, "--dot", "model.dot")
    svg = ElementTree.fromstring(subprocess.check_output(["dot", "-Tsvg", "model.dot"]))
    nodes = svg.findall(".//{*}g[@class='node']")
    shown = printable(name)
    assert sorted([text.text for text in node.findall("{*}text")] for node in nodes) == sorted(
        [[f"in {shown}"], ["Negate", shown, "CpuRef"], [shown]]
    )


def test_in_an_archive(armnn, model, name):
    armnn("run", model, "x.npy", *REF, "-o", "y.npz")
    with zipfile.ZipFile("y.npz") as archive:
        [member] = map(PurePosixPath, archive.namelist())
    assert not member.is_absolute()
    assert ".." not in member.parts
    with np.load("y.npz") as saved:
        assert {unquote(key, "latin-1"): x.tolist() for key, x in saved.items()} == {name: [-1, -2]}
