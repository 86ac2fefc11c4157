"""The conformance kit on GpuAcc, as this device runs it and as others would.

PoCL is slow to build a program, so the default suite takes a sample, and the rest is `slow`.
"""

import pytest

from armnn_tools.conformance import CASES, check_case, check_contract
from armnn_tools.conformance.cases import SMALL_CASES
from tests.cl.runtimes import runtime_as

LEFT_TO_OTHERS = (
    *("NonMaxSuppression/", "NonZero/", "Random/", "RoiAlign/", "Unique/"),
    *("DetectionPostProcess/", "Fft/", "TopK/", "TreeEnsemble/"),
    *("Convolution2d/float32/variable weights", "DepthwiseConvolution/float32/variable weights"),
)
# All cases of these share a few programs.
_CHEAP = ("Permute", "StridedSlice", "Merger", "Splitter", "BroadcastTo", "Pad", "Gather")
_OFTEN_QUANTIZED = ("Addition", "Activation", "Pooling2d", "Mean", "Softmax", "ResizeBilinear")


def sample():
    """The first case of each layer type, and the first quantized one of the common types."""
    firsts = {}
    for case in CASES:
        layer_type, kind, _ = case.name.split("/", 2)
        firsts.setdefault((layer_type, kind == "qint8" and layer_type in _OFTEN_QUANTIZED), case)
    return {*firsts.values(), *(case for case in SMALL_CASES if case.name.startswith(_CHEAP))}


def _runs():
    quick = sample()
    for device in "native", "capped", "discrete":
        for case in CASES:
            marks = [] if device == "native" and case in quick else pytest.mark.slow
            yield pytest.param(device, case, id=f"{device}-{case}", marks=marks)


@pytest.mark.parametrize(("device", "case"), list(_runs()))
def test_case(device, case):
    result = check_case(case, "GpuAcc", runtime_as(device))
    expected = "declined" if case.name.startswith(LEFT_TO_OTHERS) else "passed"
    assert result.status == expected, result.detail


def test_plugin_contract():
    assert check_contract("GpuAcc", runtime_as("native")) == []
