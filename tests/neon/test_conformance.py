"""The conformance kit on CpuAcc, for the instruction set that Numba targets."""

import pytest

from armnn_tools.conformance import CASES
from tests.neon.guards import check_guarded
from tests.support.backends import runtime_with

LEFT_TO_CPUREF = ("BatchMatMul/qint16/batched",)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(case):
    result = check_guarded(case)
    expected = "declined" if case.name.startswith(LEFT_TO_CPUREF) else "passed"
    assert result.status == expected, result.detail


def test_no_case_passes_with_help_from_cpuref():
    support = runtime_with("CpuAcc").device_spec.get_backend("CpuAcc").get_layer_support()
    for case in CASES:
        taken = {bool(support.is_layer_supported(layer)) for layer in case.build()[0].layers}
        assert taken == {not case.name.startswith(LEFT_TO_CPUREF)}, case
