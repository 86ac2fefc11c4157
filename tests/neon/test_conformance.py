"""The conformance kit on CpuAcc, for the instruction set that Numba targets."""

import pytest

from armnn_tools.conformance import CASES
from tests.neon.guards import check_guarded

LEFT_TO_CPUREF = (
    *("TopK/", "Fft/", "DetectionPostProcess/", "BatchMatMul/qint16/"),
    *(
        f"{product}/{what}"
        for product in ("Convolution2d", "DepthwiseConvolution", "FullyConnected", "BatchMatMul")
        for what in ("float16/", "float32/variable weights")
    ),
)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(case):
    result = check_guarded(case)
    allowed = ["passed", "declined"] if case.name.startswith(LEFT_TO_CPUREF) else ["passed"]
    assert result.status in allowed, result.detail
