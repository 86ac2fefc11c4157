"""Chat with a language model, whose answer appears as it is written.

    pip install "tokenizers>=1"
    python examples/chat.py FOLDER
    python examples/chat.py FOLDER "What is the capital of France?"

FOLDER holds model.onnx and tokenizer.json of a model that speaks ChatML, such as
HuggingFaceTB/SmolLM2-135M-Instruct. docs/language-models.md says how to export one.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tokenizers import CompiledTokenizer, Tokenizer

import armnn_core as armnn

START, END = "<|im_start|>", "<|im_end|>"


class Conversation:
    """The model keeps the keys and values of all that was said, so it reads each token once."""

    def __init__(self, model: armnn.Model, tokenizer: CompiledTokenizer) -> None:
        self.model, self.tokenizer = model, tokenizer
        self.length = 0
        self.unread = f"{START}system\nYou are a helpful assistant.{END}\n"

    def answer(self, question: str, most: int) -> Iterator[str]:
        prompt = f"{self.unread}{START}user\n{question}{END}\n{START}assistant\n"
        self.unread = f"{END}\n"
        token = self.read(list(self.tokenizer.encode(prompt, add_special_tokens=False).ids))
        stream = self.tokenizer.decode_stream()
        for _ in range(most):
            if token == self.tokenizer.token_to_id(END):
                break
            yield stream.step(token) or ""  # A character may take several tokens.
            token = self.read([token])

    def read(self, tokens: list[int]) -> int:
        """The most likely token after these."""
        first, self.length = self.length, self.length + len(tokens)
        inputs = {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones((1, self.length), np.int64),
            "position_ids": np.arange(first, self.length)[None],
        }
        outputs = self.model.run({name: inputs[name] for name in self.model.inputs})
        return int(outputs["logits"][0, -1].argmax())


def cache_of(path: Path) -> dict[str, str]:
    """Each input that is a part of the cache, with the output that continues it."""
    with armnn.load(path) as model:
        pasts = [name for name in model.inputs if name.startswith("past_key_values")]
    return {name: name.replace("past_key_values", "present") for name in pasts}


def main() -> None:
    parser = argparse.ArgumentParser(description="Chat with a language model.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("questions", nargs="*", help="default: each line that you type")
    parser.add_argument("--file", default="model.onnx", help="the model's name in the folder")
    parser.add_argument("--tokens", type=int, default=256, help="the most in one answer")
    parser.add_argument("--backend", action="append", help="may be repeated; default: the best")
    arguments = parser.parse_args()

    tokenizer = Tokenizer.from_file(str(arguments.folder / "tokenizer.json")).compile()
    path = arguments.folder / arguments.file
    with armnn.load(path, state=cache_of(path), backends=arguments.backend) as model:
        conversation = Conversation(model, tokenizer)
        for question in arguments.questions or sys.stdin:
            for text in conversation.answer(question.strip(), arguments.tokens):
                print(text, end="", flush=True)
            print()


if __name__ == "__main__":
    main()
