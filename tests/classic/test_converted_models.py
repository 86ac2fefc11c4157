"""What skl2onnx and onnxmltools write gives ONNX Runtime's values and containers.

Training and converting take minutes, so these are the session `nox -s classic`.
"""

import numpy as np
import pytest

from tests.classic.models import MODELS
from tests.support.backends import load_on
from tests.support.onnx_models import assert_same, onnx_runtime

pytestmark = pytest.mark.slow


def assert_alike(actual, expected):
    """Sums that cancel round by a share of the greatest value, not of their own."""
    for ours, theirs in zip(actual, expected, strict=True):
        values = [list(row.values()) for row in theirs] if isinstance(theirs, list) else theirs
        is_real = np.asarray(values).dtype.kind == "f"
        assert_same(ours, theirs, atol=1e-4 * np.abs(values).max() if is_real else 0)


@pytest.mark.parametrize("name", MODELS)
def test_all_rows_and_one(backend, name):
    file, feeds = MODELS[name]()
    first = {key: x if isinstance(x, dict) else x[:1] for key, x in feeds.items()}
    with load_on(backend, file) as model:
        for given in feeds, first:
            assert_alike(model.run(given).values(), onnx_runtime(file)(given))


@pytest.mark.parametrize("name", MODELS)
def test_through_the_drop_in(name):
    from armnn_compat.onnxruntime import InferenceSession

    file, feeds = MODELS[name]()
    assert_alike(InferenceSession(file).run(None, feeds), onnx_runtime(file)(feeds))
