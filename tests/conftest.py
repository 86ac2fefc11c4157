import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.backends import BACKENDS, runtime_with

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=BACKENDS)
def backend(request):
    """The id of each backend in turn; `-k CpuRef` picks one."""
    runtime_with(request.param)
    return request.param
