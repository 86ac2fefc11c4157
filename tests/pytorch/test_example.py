import subprocess
import sys

import pytest

from tests.support.models import ROOT


@pytest.mark.slow
def test_sentence_transformers_gives_the_same_embeddings():
    command = [sys.executable, ROOT / "examples" / "encode_sentences.py"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    # Another order of sums leaves a small difference, and shows that we have run the model.
    assert 0 < float(result.stdout.split()[-1]) < 1e-5
    assert "PyTorch runs" not in result.stderr
