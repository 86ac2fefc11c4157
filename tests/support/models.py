"""The third-party models that tests read, which are not part of the project."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
FOLDER = Path(os.environ.get("ARMNN_TEST_MODELS", ROOT.parent / "shared" / "models"))


def unavailable(reason):
    """Skip the test; in CI, where nothing may be missing, fail it."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def model_path(name):
    """A file of the models folder, such as "mlperf_ad_int8.tflite" or "inputs/cat.jpg"."""
    if not (FOLDER / name).exists():
        unavailable(f"{name} is not in {FOLDER}; ARMNN_TEST_MODELS names another folder")
    return FOLDER / name


def model_names(pattern):
    """The files that match, to parametrize with. With none, the pattern, so the test says why."""
    return sorted(path.name for path in FOLDER.glob(pattern)) or [pattern]
