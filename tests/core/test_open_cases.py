"""The conformance cases with open sizes, through the layers' own rules and the optimizer."""

import pytest

from armnn_tools.conformance.cases import SMALL_CASES
from tests.support.open_sizes import check_with_open_sizes


@pytest.mark.parametrize("case", SMALL_CASES[::7], ids=str)
def test_a_case_makes_one_program(case):
    assert len(check_with_open_sizes(case, "CpuRef")) == 1
