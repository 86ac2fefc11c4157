"""The conformance kit: one list of layer cases that checks any backend against CpuRef.

In a plugin's own tests:

    @pytest.mark.parametrize("case", CASES, ids=str)
    def test_case(case, runtime):
        result = check_case(case, "MyBackend", runtime)
        assert result.status != "failed", result.detail
"""

from .agreement import disagreement
from .cases import CASES
from .checks import Report, Result, check_backend, check_case
from .contract import check_contract
from .sketch import Case

__all__ = [
    "CASES",
    "Case",
    "Report",
    "Result",
    "check_backend",
    "check_case",
    "check_contract",
    "disagreement",
]
