"""The example that trains the demo's model, which needs scikit-learn."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from tests.support.backends import load_on
from tests.support.models import ROOT


@pytest.mark.slow
def test_the_trained_model_reads_its_pictures(tmp_path):
    subprocess.run(
        [sys.executable, shutil.copy(ROOT / "examples/train_digits.py", tmp_path)], check=True
    )
    pictures = [Image.open(tmp_path / f"digits/{digit}.png") for digit in range(10)]
    with load_on("CpuRef", tmp_path / "digits/digits.onnx") as model:
        (scores,) = model.run(np.float32(pictures)[:, None] / 255).values()
    assert scores.argmax(1).tolist() == list(range(10))
