"""The floor and the obvious way: a bare ASGI app that only moves bytes, and FastAPI as one would first write it."""

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel

import poolhouse

ANSWER = bytes(128 + 64 * 56 * 56 * 4)


async def bare(scope, receive, send):
    chunks = [await receive()]
    while chunks[-1]["more_body"]:
        chunks.append(await receive())
    b"".join(chunk["body"] for chunk in chunks)
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"%d" % len(ANSWER))]})
    await send({"type": "http.response.body", "body": ANSWER})


class Tensor(BaseModel):
    shape: list[int]
    data: list[float]


class Request(BaseModel):
    input: Tensor
    op: str
    ksize: int
    strides: int
    padding: str
    data_format: str


class Answer(BaseModel):
    output: Tensor


app = FastAPI()


@app.post("/empty")
async def empty():
    return {}


@app.post("/pool")
async def pool(request: Request) -> Answer:
    x = np.array(request.input.data, np.float32).reshape(request.input.shape)
    y = poolhouse.pool(x, **request.model_dump(exclude={"input"}))
    return Answer(output=Tensor(shape=y.shape, data=y.ravel().tolist()))
