"""Rank sentences by how close their meaning is to a query, with all-MiniLM-L6-v2.

    pip install huggingface_hub "tokenizers>=1"
    python examples/sentence_similarity.py "How do I bake bread?" "Knead the dough." "Mind the gap."

The first run downloads the model (90 MB).
"""

import argparse

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer, Truncation

import armnn_core as armnn

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256


def embed(model: armnn.Model, tokenizer: Tokenizer, sentences: list[str]) -> np.ndarray:
    """One unit vector for each sentence: the mean of the vectors of its tokens."""
    encodings = tokenizer.compile().encode_batch(
        sentences, padding=Padding(), truncation=Truncation(MAX_TOKENS)
    )
    mask = np.array([encoding.attention_mask for encoding in encodings])
    outputs = model.run(
        {
            "input_ids": [encoding.ids for encoding in encodings],
            "attention_mask": mask,
            "token_type_ids": np.zeros_like(mask),
        }
    )
    sums = (outputs["last_hidden_state"] * mask[..., None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Rank sentences by similarity to a query.")
    parser.add_argument("query")
    parser.add_argument("sentences", nargs="+")
    parser.add_argument("--backend", action="append", help="may be repeated; default: the best")
    arguments = parser.parse_args()

    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    path = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    with armnn.load(path, backends=arguments.backend) as model:
        vectors = embed(model, tokenizer, [arguments.query, *arguments.sentences])
    for score, sentence in sorted(zip(vectors[1:] @ vectors[0], arguments.sentences), reverse=True):
        print(f"{score:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
