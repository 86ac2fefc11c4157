"""Chat with a language model, whose answer appears as it is written. Type /again for another.

    pip install "tokenizers>=1"
    python examples/chat.py FOLDER ["What is the capital of France?" ...]

FOLDER holds model.onnx and tokenizer.json of a model that speaks ChatML, such as
HuggingFaceTB/SmolLM2-135M-Instruct. docs/language-models.md says how to export one.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import armnn_core as armnn

START, END = "<|im_start|>", "<|im_end|>"


class Chat:
    """The model keeps the keys and values of all that was said, so it reads each token once."""

    def __init__(self, path: Path, backends: list[str] | None = None) -> None:
        self.tokenizer = Tokenizer.from_file(str(path.with_name("tokenizer.json"))).compile()
        self.model = armnn.load(path, state="auto", last_position="logits", backends=backends)
        self.read(self.encode(f"{START}system\nYou are a helpful assistant."))

    def encode(self, text: str, plain: bool = False) -> list[int]:
        options = {"add_special_tokens": False, "encode_special_tokens": plain}
        return list(self.tokenizer.encode(text, **options).ids)

    def prompt(self, question: str) -> list[int]:
        before, after = f"{END}\n{START}user\n", f"{END}\n{START}assistant\n"
        return self.encode(before) + self.encode(question, plain=True) + self.encode(after)

    def inputs(self, tokens: list[int], past: int) -> dict[str, np.ndarray]:
        mask, positions = np.ones(past + len(tokens), np.int64), past + np.arange(len(tokens))
        known = {"input_ids": np.array(tokens), "attention_mask": mask, "position_ids": positions}
        return {name: known[name][None] for name in self.model.inputs}

    def read(self, tokens: list[int]) -> np.ndarray:
        return self.model.run(self.inputs(tokens, self.model.length))["logits"][0, -1]

    def answer(self, question: str, most: int, temperature: float) -> Iterator[str]:
        stream, logits = self.tokenizer.decode_stream(), self.read(self.prompt(question))
        for _ in range(most):
            token = int((logits + temperature * np.random.gumbel(size=logits.size)).argmax())
            if token == self.tokenizer.token_to_id(END):
                break
            yield stream.step(token) or ""  # A character may take several tokens.
            logits = self.read([token])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Chat with a language model.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("questions", nargs="*", help="default: each line that you type")
    parser.add_argument("--file", default="model.onnx", help="the model's name in the folder")
    parser.add_argument("--tokens", type=int, default=256, help="the most in one answer")
    parser.add_argument("--backend", action="append", help="may be repeated; default: the best")
    arguments = parser.parse_args()
    chat = Chat(arguments.folder / arguments.file, arguments.backend)
    question, before = "", chat.model.length
    for line in map(str.strip, arguments.questions or sys.stdin):
        if line != "/again":
            question, before = line, chat.model.length
        chat.model.rewind(chat.model.length - before)
        for text in chat.answer(question, arguments.tokens, 0.7 * (line == "/again")):
            print(text, end="", flush=True)
        print()
