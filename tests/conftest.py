import os

import pytest
from hypothesis import HealthCheck, settings

from armnn_core import BackendRegistry
from tests.support import catalogue
from tests.support.backends import BACKENDS, runtime_with
from tests.support.models import ROOT

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# The suite has a cache of its own, which `pytest --cache-clear` empties.
os.environ["ARMNN_CACHE_DIR"] = str(ROOT / ".pytest_cache" / "d" / "armnn")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _only_listed_kernels():
    with pytest.MonkeyPatch.context() as patch:
        missing = catalogue.watch(patch)
        yield
    assert not missing, f"armnn_neon.catalogue must list {min(missing)}"


@pytest.fixture(params=BACKENDS)
def backend(request):
    """The id of each backend in turn; `-k CpuRef` picks one."""
    runtime_with(request.param)
    return request.param


@pytest.fixture
def traceable_weights(monkeypatch):
    """`tracemalloc` sees NumPy's memory, but not the slabs of huge pages."""
    monkeypatch.setattr("armnn_core.graph.pages._SUITABLE_BYTES", ())


@pytest.fixture
def register():
    """`register(backend)` adds a backend instance to the process's registry for one test."""
    registry, ids = BackendRegistry.instance(), []

    def add(instance, version=(1, 2)):
        registry.register(instance.get_id(), lambda: instance, version=version)
        ids.append(instance.get_id())
        return instance

    yield add
    for id in ids:
        registry.deregister(id)
