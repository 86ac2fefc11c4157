"""The parser on the tiny files of make_files.py. These tests need no torch."""

import pickle
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import armnn_core as armnn
from tests.pytorch.damage import FILES, RUNNING, calls_of, edited
from tests.support.backends import load_on
from tests.support.models import unavailable


@pytest.fixture(autouse=True)
def parser():
    if not find_spec("armnn_torch"):
        unavailable("armnn-torch is not installed")


def load(model, **options):
    return load_on("CpuRef", FILES / f"{model}.pt2" if isinstance(model, str) else model, **options)


def check(model, calls):
    for inputs, outputs in calls:
        for result, expected in zip(model.run(*inputs).values(), outputs, strict=True):
            np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-5, strict=True)


def nodes_of(record):
    return record["graph_module"]["graph"]["nodes"]


@pytest.mark.parametrize("backend", ["CpuRef", "CpuAcc"])
@pytest.mark.parametrize("name", RUNNING)
def test_results_are_those_of_pytorch(name, backend):
    with load_on(backend, FILES / f"{name}.pt2") as model:
        check(model, calls_of(name))
        assert {place.backend for place in model.placement} <= {backend, "core"}


def test_nested_inputs_and_outputs_have_dotted_names():
    model = load("decoder")
    assert list(model.inputs) == ["tokens", "past.keys", "past.values"]
    assert list(model.outputs) == ["hidden", "present.keys", "present.values"]
    assert model.inputs["past.keys"].shape == (None, 2, None, 8)
    assert list(load("pictures").outputs) == ["output.0", "output.1"]
    assert model.metadata == {"about": b"decoder"}


def test_attention_and_normalization_become_composite_layers():
    check(model := load("decoder"), calls_of("decoder"))
    found = {place.type: place.layer.descriptor for place in model.placement}
    assert "RmsNormalization" in found
    attention = found["Attention"]
    assert (attention.causal, attention.masked, attention.guard) == (True, False, "empty")


def test_a_cache_can_be_state():
    tokens, state = (
        np.array([[3, 1, 4, 1]]),
        {"past.keys": "present.keys", "past.values": "present.values"},
    )
    whole, stepwise = load("decoder", state=state), load("decoder", state=state)
    steps = [stepwise.run(tokens[:, i : i + 1])["hidden"] for i in range(4)]
    np.testing.assert_allclose(np.concatenate(steps, 1), whole.run(tokens)["hidden"], atol=1e-5)


def test_a_buffer_starts_anew_after_a_reset_and_in_a_pickle():
    check(model := load("meter"), calls_of("meter"))
    check(pickle.loads(pickle.dumps(model)), calls_of("meter"))
    model.reset_state()
    check(model, calls_of("meter"))


def test_any_node_can_be_an_output():
    (inputs, _), model = calls_of("pictures")[0], load("pictures", outputs="conv2d")
    assert model.run(*inputs)["conv2d"].shape == (2, 8, 4, 6)


@pytest.mark.parametrize(
    ("name", "shapes", "assumption"),
    [
        ("pictures", [(1, 3, 9, 8)], r"picture.shape\[2\] == 2\*s"),
        ("decoder", [(1, 1), (1, 2, 65, 8), (1, 2, 65, 8)], r"past.keys.shape\[2\] <= 64"),
        ("decoder", [(2, 1), (1, 2, 5, 8), (1, 2, 5, 8)], r"past.keys.shape\[0\] == s"),
    ],
)
def test_sizes_that_the_export_has_ruled_out_are_refused(name, shapes, assumption):
    check(model := load(name), calls_of(name))
    with pytest.raises(
        armnn.InvalidArgumentException, match=f"exported for inputs with {assumption}"
    ):
        model.run(*(np.zeros(shape, x.dtype) for shape, x in zip(shapes, model.inputs.values())))


def test_one_error_names_all_unknown_operators():
    with pytest.raises(armnn.UnsupportedOperatorException, match=r"aten.lgamma.*aten.special_i0"):
        load("unknown")


def test_an_unknown_operator_is_a_stand_in():
    network = armnn.parse(FILES / "unknown.pt2", input_shapes={"x": (5, 3)})
    first = network.layers[0].descriptor
    assert (first.operator, first.outputs) == ("aten.lgamma.default", (armnn.TensorInfo((5, 3)),))


def test_an_argument_that_no_rule_reads_is_refused():
    def add_argument(record):
        nodes_of(record)[0]["inputs"].append({"name": "gain", "arg": {"as_float": 2.0}})

    with pytest.raises(armnn.UnsupportedOperatorException, match="with the argument gain"):
        load(edited("pictures", "model.json", add_argument))


def test_a_wrapper_without_its_subgraph_is_refused():
    def empty_wrapper(record):
        (wrapper,) = (x for x in nodes_of(record) if "wrap_with" in x["target"])
        wrapper["inputs"].clear()

    with pytest.raises(armnn.ParseException, match="has no subgraph"):
        load(edited("meter", "model.json", empty_wrapper))


def test_torch_is_never_imported():
    program = (
        "import sys, numpy, armnn_core\n"
        "armnn_core.load(sys.argv[1], backends='CpuRef').run(numpy.ones(3, 'f'))\n"
        "assert not {'torch', 'sympy'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program, FILES / "meter.pt2"], check=True)


def test_formulas_are_not_evaluated(tmp_path):
    def add_guard(record):
        record["guards_code"] = [f"open({str(tmp_path / 'evaluated')!r}, 'w')"]

    with pytest.raises(armnn.ParseException, match="the condition open"):
        load(edited("pictures", "model.json", add_guard))
    assert not list(tmp_path.iterdir())


def _first_weight(record):
    return next(iter(record["config"].values()))


DAMAGE = {
    "stored as a pickle": (
        "weights_config.json",
        lambda x: _first_weight(x).update(use_pickle=True),
    ),
    "lacks data/weights/weight_0": ("weight_0", lambda data: None),
    "does not fit the 8 bytes": ("weight_0", lambda data: data[:8]),
    "has schema 9": ("model.json", lambda x: x["schema_version"].update(major=9)),
    "nothing provides it": ("model.json", lambda x: nodes_of(x).pop(1)),
    "big-endian": ("byteorder", lambda data: b"big"),
}


@pytest.mark.parametrize("problem", DAMAGE)
def test_damage_is_named(problem):
    with pytest.raises(armnn.ParseException, match=problem):
        load(edited("pictures", *DAMAGE[problem])).run(*calls_of("pictures")[0][0])


def test_a_cut_file_and_a_changed_weight_are_noticed():
    data = edited("pictures", "weight_0", lambda data: b"\1" * len(data))
    with pytest.raises(armnn.ParseException, match="truncated"):
        load(data[: len(data) // 2])
    with pytest.raises(armnn.ParseException, match="CRC"):
        load(data.replace(b"\1" * 8, b"\2" * 8, 1))
