"""Serve several streaming chats at once. Each step reads the weights once for all of them.

    pip install fastapi uvicorn "tokenizers>=1"
    python examples/chat_server.py FOLDER
    curl -N localhost:8000/chat -H 'content-type: application/json' -d '{"question": "Why?"}'

FOLDER is as for chat.py. It has no authentication, so it listens on this machine alone.
"""

import argparse
import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

import uvicorn
from chat import END, Chat
from fastapi import Body, FastAPI
from fastapi.responses import StreamingResponse

import armnn_core as armnn

MAX_CHATS, MAX_CHARACTERS, MAX_TOKENS = 16, 4000, 256
TOKENS_PER_STEP = 64  # A long question is read in pieces, so that it holds nobody up.


def make_app(chat: Chat) -> FastAPI:
    waiting: asyncio.Queue[tuple[armnn.Session, list[int], asyncio.Future[int]]] = asyncio.Queue()
    places = asyncio.Semaphore(MAX_CHATS)

    async def step_forever() -> None:
        while True:
            batch = [await waiting.get(), *(waiting.get_nowait() for _ in range(waiting.qsize()))]
            batch = [item for item in batch if not item[2].cancelled()]
            calls = {session: chat.inputs(tokens, session.length) for session, tokens, _ in batch}
            try:
                outputs = await asyncio.to_thread(chat.model.run_together, calls)
            except armnn.ArmnnException as error:
                for future in (x for *_, x in batch if not x.cancelled()):
                    future.set_exception(error)
                continue
            for session, _, future in batch:
                if not future.cancelled():
                    future.set_result(int(outputs[session]["logits"][0, -1].argmax()))
            await asyncio.sleep(0)  # Those that go on now ask for their next token.

    async def next_token(session: armnn.Session, tokens: list[int]) -> int:
        for first in range(0, len(tokens), TOKENS_PER_STEP):
            future = asyncio.get_running_loop().create_future()
            waiting.put_nowait((session, tokens[first : first + TOKENS_PER_STEP], future))
            await future
        return future.result()

    async def answer(question: str) -> AsyncIterator[str]:
        """When the client leaves, this is cancelled, so its session is in no further step."""
        async with places:
            session = chat.model.fork()  # The model has read the system prompt.
            stream, tokens = chat.tokenizer.decode_stream(), chat.prompt(question)
            for _ in range(MAX_TOKENS):
                tokens = [await next_token(session, tokens)]
                if tokens == [chat.tokenizer.token_to_id(END)]:
                    break
                yield stream.step(tokens[0]) or ""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        stepping = asyncio.create_task(step_forever())
        yield
        stepping.cancel()

    app = FastAPI(lifespan=lifespan)

    @app.post("/chat")
    async def ask(question: Annotated[str, Body(embed=True, max_length=MAX_CHARACTERS)]):
        return StreamingResponse(answer(question), media_type="text/plain")

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve several streaming chats at once.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()
    uvicorn.run(
        make_app(Chat(arguments.folder / "model.onnx")), host="127.0.0.1", port=arguments.port
    )
