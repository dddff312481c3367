from tests.servers import ROOT, Server
from tests.service.bodies import FOUR, TINY


def test_make_serve():
    with Server(command=["make", "serve", "FLAGS=--port {port}"], cwd=ROOT) as server:
        assert server.http.post("/pool", json=TINY).json() == FOUR
