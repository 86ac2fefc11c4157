"""`armnn compile`, and what `inspect` and `backends` say of pins and options."""

import numpy as np

import armnn_core
from tests.support.models import ROOT
from tests.support.open_sizes import programs_made

DIGITS = ROOT / "examples" / "digits" / "digits.onnx"


def test_load_finds_what_compile_has_made(armnn):
    sizes = ("-s", "image=2,1,8,8", "-s", "image=9,1,8,8")
    document = armnn("compile", DIGITS, "-o", "made", "-c", "CpuAcc", *sizes, "--json").json
    assert (len(document["shapes"]), list(document["layers"])) == (2, ["CpuAcc"])
    with programs_made() as made:
        model = armnn_core.load(DIGITS, backends="CpuAcc", cache="made")
        assert model.run(np.zeros((4, 1, 8, 8), "f"))["probabilities"].shape == (4, 10)
        assert armnn("inspect", DIGITS, "-c", "CpuAcc", "--cache", "made").code == 0
    assert not made


def test_compile_says_what_is_wrong(armnn):
    assert (
        "could not be written" in armnn("compile", DIGITS, "-o", DIGITS / "x", "-c", "CpuRef").error
    )
    assert 'no input "picture"' in armnn("compile", DIGITS, "-o", "x", "-s", "picture=1").error


def test_inspect_names_what_pins_a_size(armnn, onnx_file):
    path = onnx_file(
        {"x": [3, 2], "axes": ["n"]}, ("Shape", ["axes"], "s"), ("Unsqueeze", ["x", "s"], "y")
    )
    assert (
        'Unsqueeze "y"'
        in armnn("inspect", path, "-c", "CpuRef", "--json").json["pinned"]["axes[0]"]
    )
    assert "Each size of axes[0] is compiled anew" in armnn("inspect", path, "-c", "CpuRef").out
    assert armnn("inspect", DIGITS, "-c", "CpuRef", "--json").json["pinned"] == {}


def test_options_are_listed_and_checked(armnn):
    assert "CpuAcc.winograd" in armnn("backends").out
    assert (
        "no option 'winnograd'"
        in armnn("inspect", DIGITS, "--backend-option", "CpuAcc.winnograd=1").error
    )


def test_the_cache_is_listed_and_cleared(armnn, tmp_path, monkeypatch):
    monkeypatch.setenv("ARMNN_CACHE_DIR", str(tmp_path))
    (mine := tmp_path / "notes" / "mine.txt").parent.mkdir()
    mine.write_text("not a cache's")
    assert armnn("compile", DIGITS, "-c", "CpuRef").code == 0
    assert [x["model"] for x in armnn("cache", "--json").json["models"]] == [str(DIGITS)]
    assert DIGITS.name in armnn("cache").out
    assert armnn("cache", "--clear", "--json").json["bytes"] == 0
    assert mine.exists()
