"""`load(cache=folder)`: a later process compiles nothing, and no folder alters a result."""

import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import armnn_core as armnn
from tests.support.backends import load_on
from tests.support.models import model_path
from tests.support.onnx_models import declared, model_of, node, random
from tests.support.open_sizes import programs_made
from tests.support.plugins import Partial

LATER = """
import pickle, sys, armnn_core
path, cache, inputs = pickle.load(sys.stdin.buffer)
model = armnn_core.load(path, backends=["CpuAcc", "CpuRef"], cache=cache)
outputs = [model.run(x) for x in inputs]
assert {place.backend for place in model.placement} == {"CpuAcc"}
unwanted = {"armnn_onnx", "armnn_tflite", "onnx", "tflite", "numba"} & sys.modules.keys()
assert not unwanted, unwanted
pickle.dump(outputs, sys.stdout.buffer)
"""


def write_model(path, seed=0, **options):
    weights = np.random.default_rng(seed).standard_normal((48, 40), np.float32)
    nodes = [node("MatMul", "x,w", "a"), node("Add", "a,b", "c"), node("Relu", "c", "y")]
    inputs = [declared("x", ["n", 48]), declared("b", ["m", 40])]
    onnx.save(model_of(nodes, inputs, "y", {"w": weights}), path, **options)
    return lambda x, b: np.maximum(x @ weights + b, 0)


def check(model, formula, rows=3, others=3):
    inputs = random(rows, 48), random(others, 40)
    np.testing.assert_allclose(model.run(*inputs)["y"], formula(*inputs), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("mlperf_vww_int8.tflite", [(1, 96, 96, 3)]),
        ("ppocr_v4_rec_float.onnx", [(1, 3, 48, 64), (2, 3, 48, 41)]),
    ],
)
def test_a_later_process_needs_only_a_copy_of_the_folder(tmp_path, name, shapes):
    model = armnn.load(model_path(name), backends=["CpuAcc", "CpuRef"], cache=tmp_path / "first")
    (info,) = model.inputs.values()
    inputs = [info.quantize(random(*shape)) for shape in shapes]
    model.run(inputs[0])
    copy = shutil.copytree(tmp_path / "first", tmp_path / "copy")
    before = {x: x.stat().st_mtime_ns for x in copy.iterdir()}
    reply = subprocess.check_output(
        [sys.executable, "-c", LATER],
        input=pickle.dumps((model_path(name), copy, inputs)),
        env=os.environ | {"ARMNN_CACHE_DIR": str(tmp_path / "empty")},
    )
    np.testing.assert_equal(pickle.loads(reply), [model.run(x) for x in inputs])
    assert {x: x.stat().st_mtime_ns for x in copy.iterdir()} == before


def test_it_keeps_each_program_and_outlives_the_models_file(backend, tmp_path):
    formula, cache = write_model(path := tmp_path / "model.onnx"), tmp_path / "cache"
    check(load_on(backend, path, cache=cache), formula)
    with programs_made() as made:
        check(model := load_on(backend, path, cache=cache), formula, 7, 7)
        assert not made
        content = path.read_bytes()
        write_model(path, seed=1)
        check(model, formula, 5, 1)
        check(pickle.loads(pickle.dumps(model)), formula)
    with programs_made() as made:
        check(model := load_on(backend, content, cache=cache), formula, 2, 1)
        shutil.rmtree(cache)
        check(model, formula, 4, 4)
        assert not made
        check(model, formula, 1, 4)


@pytest.mark.parametrize("external", [False, True])
def test_other_weights_make_it_stale(tmp_path, external):
    path, options = tmp_path / "model.onnx", {"location": "w", "save_as_external_data": external}
    for seed in 0, 1, 0:
        (tmp_path / "w").unlink(missing_ok=True)
        formula = write_model(path, seed, **options)
        check(load_on("CpuAcc", path, cache=tmp_path / "cache"), formula)


@pytest.mark.parametrize("harm", ["flip", "truncate", "delete"])
@pytest.mark.parametrize("victim", ["*.index", "*.pack"])
def test_damage_costs_only_time(backend, tmp_path, harm, victim):
    formula, cache = write_model(path := tmp_path / "model.onnx"), tmp_path / "cache"
    check(load_on(backend, path, cache=cache), formula)
    (file,) = cache.glob(victim)
    content = np.fromfile(file, np.uint8)
    content[::500] ^= 0x40
    file.unlink() if harm == "delete" else content[: None if harm == "flip" else 99].tofile(file)
    check(load_on(backend, path, cache=cache), formula)
    with programs_made() as made:
        check(load_on(backend, path, cache=cache), formula)
    assert not made and len(list(cache.iterdir())) == 2


def test_a_folder_that_cannot_be_written_is_no_error(tmp_path):
    formula = write_model(path := tmp_path / "model.onnx")
    check(load_on("CpuAcc", path, cache=path / "under a file"), formula)


def test_an_old_plugin_is_asked_again(tmp_path, register):
    formula = write_model(path := tmp_path / "model.onnx")
    options = {"backends": ["Old", "CpuRef"], "input_shapes": {"x": (3, 48), "b": (3, 40)}}
    old = register(Partial("Old", "Addition"))
    for types in ["Addition"], ["Addition"], ["Addition", "Activation"]:
        old.functions.update(dict.fromkeys(types, old.functions["Addition"]))
        check(model := armnn.load(path, cache=tmp_path / "cache", **options), formula)
        assert [x.type for x in model.placement if x.backend == "Old"] == types
