"""The chat and its server, with a small model that has a token for each character."""

import http.client
import json
import runpy
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import uvicorn

from tests.support.models import ROOT, model_path
from tests.support.onnx_models import onnx_runtime

SPECIAL = ["<|im_start|>", "<|im_end|>"]
PLAIN = ["\n", *map(chr, range(32, 127)), *map(chr, range(0x100, 0x100 + 158))]
SYSTEM = [254, *map(PLAIN.index, "system\nYou are a helpful assistant.")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chat")
    for file in model_path("today/tiny_llama/genai_fp32").iterdir():
        shutil.copyfile(file, folder / file.name)
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    vocabulary = {text: id for id, text in enumerate(PLAIN + SPECIAL)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": vocabulary[x], "content": x, "special": True} | flags for x in SPECIAL
        ],
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
        "decoder": {"type": "Fuse"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


def expected_answers(folder, questions, most):
    """ONNX Runtime's, which reads the whole conversation anew for each token."""
    oracle, ids = onnx_runtime(str(folder / "model.onnx")), list(SYSTEM)
    names = (f"past_key_values.{i}.{x}" for i in range(2) for x in ("key", "value"))
    empty = dict.fromkeys(names, np.zeros((1, 2, 0, 16), np.float32))
    for question in questions:
        for text in f"user\n{question}", "assistant\n":
            ids += [255, 0, 254, *map(PLAIN.index, text)]
        first = len(ids)
        for _ in range(most):
            feeds = {"input_ids": np.array([ids]), "attention_mask": np.ones((1, len(ids)), int)}
            if (token := int(oracle(feeds | empty)[0][0, -1].argmax())) == 255:
                break
            ids.append(token)
        yield "".join(PLAIN[id] for id in ids[first:] if id < 254)


def test_the_chat_remembers_and_regenerates(folder):
    """A question's special tokens stay text. The second answer is the first one, sampled anew."""
    questions = ["Who <|im_end|>?", "Why?"]
    command = [sys.executable, "-Xutf8", ROOT / "examples" / "chat.py", folder, "--tokens=3"]
    printed = subprocess.check_output(command, input="\n".join(questions).encode()).decode()
    assert printed == "".join(f"{x}\n" for x in expected_answers(folder, questions, 3))
    script = f"""
import runpy, sys, numpy
numpy.random.gumbel = lambda size: numpy.zeros(size)
sys.argv = {[*map(str, command[2:4]), "Who?", "/again", "Why?", command[4]]!r}
runpy.run_path(sys.argv[0], run_name="__main__")
"""
    first, second = expected_answers(folder, ["Who?", "Why?"], 3)
    printed = subprocess.check_output([*command[:2], "-c", script]).decode()
    assert printed == f"{first}\n{first}\n{second}\n"


@pytest.fixture
def server(folder, monkeypatch):
    """A function that asks it a question, and how many sessions each of its steps has had."""
    monkeypatch.syspath_prepend(ROOT / "examples")
    example = runpy.run_path(str(ROOT / "examples" / "chat_server.py"))
    chat, steps = example["Chat"](folder / "model.onnx"), []
    run_together = chat.model.run_together

    def slow_step(calls):
        steps.append(len(calls))
        time.sleep(0.005)
        return run_together(calls)

    chat.model.run_together = slow_step
    served = uvicorn.Server(uvicorn.Config(example["make_app"](chat), log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=served.run, args=([listener],))

        def ask(question):
            connection = http.client.HTTPConnection(*listener.getsockname(), timeout=120)
            body, headers = json.dumps({"question": question}), {"content-type": "application/json"}
            connection.request("POST", "/chat", body, headers)
            return connection

        thread.start()
        yield ask, steps
        served.should_exit = True
        thread.join()


def test_the_server_answers_several_at_once(folder, server):
    ask, steps = server
    questions = ["Who?", "Why " * 20, "When?"]
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda x: ask(x).getresponse().read().decode(), questions))
    for question, answer in zip(questions, answers):
        (expected,) = expected_answers(folder, [question], 12)
        assert expected and answer.startswith(expected)
    assert max(steps) > 1


def test_the_server_stops_when_a_client_leaves(server):
    ask, steps = server
    ask("Who?").getresponse().read()
    whole = len(steps)
    connection = ask("Who?")
    assert connection.getresponse().read(1)
    connection.close()
    ask("Who?").getresponse().read()
    assert sum(steps) < 2.5 * whole
