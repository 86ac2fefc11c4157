"""Speed up sentence-transformers' `encode` with one line, and check that it gives the same.

    pip install sentence-transformers
    python examples/encode_sentences.py [FILE]

It encodes each line of FILE, or else of this project's README. The first run downloads
all-MiniLM-L6-v2 (90 MB).
"""

import sys
import time
from pathlib import Path

import numpy as np
from sentence_transformers import SentenceTransformer


def encode(label: str, model: SentenceTransformer, sentences: list[str]) -> np.ndarray:
    start = time.perf_counter()
    embeddings = model.encode(sentences)
    print(f"{label}: {time.perf_counter() - start:.2f} s")
    return embeddings


def main() -> None:
    path = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "README.md"
    sentences = [line for line in path.read_text("utf-8").splitlines() if line.strip()]
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    model.encode(sentences[:1])  # This reads the weights.
    expected = encode("PyTorch", model, sentences)

    model[0].compile(backend="armnn", dynamic=True)  # The one line.

    encode("Arm NN, with compiling", model, sentences)
    embeddings = encode("Arm NN", model, sentences)
    print(f"The largest difference is {np.abs(embeddings - expected).max():.1e}")


if __name__ == "__main__":
    main()
