import pytest

import armnn_core as armnn
from armnn_tools.conformance import check_backend


@pytest.mark.parametrize("min_work", [0, 50_000])
def test_it_conforms(min_work):
    options = armnn.CreationOptions(
        backends=["SimNpu", "CpuRef"],
        backend_options={"SimNpu": {"min_work": min_work, "compile_delay": 0.0}},
    )
    with armnn.Runtime(options) as runtime:
        report = check_backend("SimNpu", runtime)
    assert [x for x in report.results if x.status == "failed"] == []
    assert report.ok, report.problems
