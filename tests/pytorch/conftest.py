"""Only test_files.py runs without torch. The others are slow, and belong to `nox -s pytorch`."""

from importlib.util import find_spec
from pathlib import Path

import pytest

if not find_spec("torch"):
    collect_ignore = [x for x in Path(__file__).parent.glob("test_*") if x.name != "test_files.py"]


@pytest.fixture
def inference():
    """A fresh compiler, a seeded generator, and no gradients."""
    import torch

    torch.compiler.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield
