"""Every caller gets its own answer, however its bytes arrive, and none holds a byte of another's."""

import json
import random
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cases import accepted
from tests.core.test_models import flatbuffer
from tests.servers import Server
from tests.small_model import small_model

from .bodies import FOUR, NPY, TINY, npy
from .wire import UPGRADE, answer, echo_path, post, request


def exchange(server, data):
    with server.connect() as connection:
        connection.sendall(data)
        return answer(connection.makefile("rb"))


@pytest.mark.parametrize("offer", [UPGRADE, ["connection: UPGRADE, close", "UPGRADE: websocket"]])
@pytest.mark.parametrize("chunk", [None, 999])
def test_an_offer_to_upgrade_keeps_its_body(server, offer, chunk):
    sevens, ones = b"\7" * 20_000, b"\1" * 20_000
    assert exchange(server, post(echo_path(20_000), sevens)) == (200, sevens)
    assert exchange(server, post(echo_path(20_000), ones, offer, chunk)) == (200, ones)


def test_every_route_ignores_an_offer_to_upgrade(server):
    for path, item in server.http.get("/openapi.json").json()["paths"].items():
        path = path.replace("{model}", "pool")
        if "get" in item:
            assert exchange(server, request(f"GET {path}", UPGRADE))[0] == 200, path
        elif body := {"/audit": small_model(), "/tensor": b"1 2"}.get(path):
            plain = server.http.post(path, content=body)
            assert exchange(server, post(path, body, UPGRADE)) == (200, plain.content)
        elif path in ("/diff", "/fix"):
            plain = server.http.post(path, files=dict.fromkeys(["source", "port"], flatbuffer("MAX_POOL_2D")))
            sent = post(path, plain.request.read(), UPGRADE, kind=plain.request.headers["Content-Type"])
            assert exchange(server, sent) == (200, plain.content)
        else:
            for example in item["post"]["requestBody"]["content"]["application/json"]["examples"].values():
                sent = post(path, json.dumps(example["value"]).encode(), UPGRADE, kind="application/json")
                assert exchange(server, sent) == (200, server.http.post(path, json=example["value"]).content), path


def test_connect_is_refused(server):
    assert exchange(server, request("CONNECT /pool"))[0] == 400
    assert server.http.post("/pool", json=TINY).json() == FOUR


@pytest.mark.sweep
def test_marked_callers_side_by_side(server):
    """Each pipelines bodies of its own mark, in any framing, cut into packets anywhere."""

    def call(mark):
        draw = random.Random(mark)
        sizes = [draw.choice([1, 4, 900, 16_385, 20_000, 300_000]) for _ in range(12)]
        bodies = [((bytes([mark, at]) + b"\r\n\r\n") * size)[:size] for at, size in enumerate(sizes)]
        data = b"".join(
            post(echo_path(len(body)), body, draw.choice([[], UPGRADE]), draw.choice([None, None, 333, 70_000]))
            for body in bodies
        )

        def send():
            done = 0
            while done < len(data):
                done += connection.send(data[done : done + draw.choice([1, 1, 2, 3, 50, 1500, 100_000])])

        with server.connect() as connection, ThreadPoolExecutor(1) as sender:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            sent, stream = sender.submit(send), connection.makefile("rb")
            assert [answer(stream) for _ in bodies] == [(200, body) for body in bodies]
            sent.result()

    with ThreadPoolExecutor(8) as callers:
        list(callers.map(call, range(100, 116)))


@pytest.mark.parametrize("headers", [[], UPGRADE])
def test_a_request_cut_in_two_anywhere(server, headers):
    first, second = post(echo_path(3), b"abc", headers, chunk=2), post(echo_path(2), b"de", headers)
    with server.connect() as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        stream = connection.makefile("rb")
        for cut in range(1, len(first + second)):
            connection.sendall((first + second)[:cut])
            assert exchange(server, request("GET /healthz"))[0] == 200  # by now the service has read that part
            connection.sendall((first + second)[cut:])
            assert [answer(stream), answer(stream)] == [(200, b"abc"), (200, b"de")], cut


@pytest.mark.parametrize("headers", [[], UPGRADE])
def test_short_and_long_bodies(server, headers):
    whole, path = b"\7" * 20_000, echo_path(20_000)
    assert exchange(server, post(path, whole)) == (200, whole)
    for chunk in (None, 999):
        for body in (b"", whole[1:], whole + b"\7"):
            assert exchange(server, post(path, body, headers, chunk))[0] == 422
    with server.connect() as connection:  # less than it declared
        connection.sendall(post(path, whole, headers)[:-1])
        connection.shutdown(socket.SHUT_WR)
        assert answer(connection.makefile("rb")) is None


@pytest.mark.sweep
def test_no_answer_depends_on_what_memory_held():
    """glibc fills all that malloc returns with the complement of MALLOC_PERTURB_."""
    with Server(env={"MALLOC_PERTURB_": "1"}) as one, Server(env={"MALLOC_PERTURB_": "165"}) as other:
        for x, p, _ in accepted(range(150)):
            query = {name: value if isinstance(value, str) else json.dumps(value) for name, value in p.items()}
            sent = {"params": query | {"dtype": x.dtype.name}, "content": npy(x)}
            replies = [
                server.http.post("/pool", **sent, headers=NPY | {"Accept": "application/json"})
                for server in (one, other)
            ]
            assert replies[0].is_success and replies[0].content == replies[1].content, p
