"""ONNX's own tests of single operators. Those in passing_node_tests.txt must keep passing."""

import pytest

import armnn_core as armnn
from tests.onnx.node_tests import PASSING, as_array, collect
from tests.support.backends import BACKENDS, load_on
from tests.support.onnx_models import assert_same
from tests.support.placement import assert_placed

# Where the true value is 0, these expect the 2e-7 of NumPy's own rounding. ONNX Runtime fails them.
NOISE = dict.fromkeys(["test_dft_inverse", "test_dft_inverse_opset19"], 2e-7)
# Three sizes come from data, so the updates may be too many.
DECLINED = {("GpuAcc", "test_col2im_5d"): ["ScatterElements"]}


@pytest.fixture(scope="module")
def cases():
    return collect()


def check(case, backend):
    atol = case.atol + NOISE.get(case.name, 0)
    with load_on(backend, case.model.SerializeToString()) as model:
        for inputs, outputs in case.data_sets:
            results = model.run(*map(as_array, inputs)).values()
            for actual, expected in zip(results, map(as_array, outputs), strict=True):
                assert_same(actual, expected, case.rtol, atol)
            assert_placed(model, backend, also_declined=DECLINED.get((backend, case.name), ()))


@pytest.mark.parametrize("name", PASSING)
@pytest.mark.parametrize(
    "backend",
    [x if x == "CpuRef" else pytest.param(x, marks=pytest.mark.slow) for x in BACKENDS],
)
def test_passes(cases, backend, name):
    check(cases[name], backend)


def test_all_others_are_right_or_refused_on_purpose(cases):
    drawn = {name for name in cases if "bernoulli" in name}  # They expect NumPy's random numbers.
    for name in cases.keys() - PASSING - drawn:
        try:
            check(cases[name], "CpuRef")
        except armnn.ParseException as refusal:
            assert refusal.__cause__ is None, name
