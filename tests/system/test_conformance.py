import subprocess
import sys

import pytest

import poolhouse
from tests import conformance
from tests.servers import Server


@pytest.mark.parametrize("isa", poolhouse.info()["available_isas"])
def test_the_recorded_answers(isa):
    with Server(env={"POOLHOUSE_ISA": isa}) as server:
        assert server.http.get("/info").json()["isa"] == isa
        conformance.check(server.url)


def test_schemathesis_finds_no_500_and_no_answer_outside_the_schema(server, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [
        "run",
        f"{server.url}/openapi.json",
        "--checks",
        checks,
        "--max-examples",
        "100",
        "--seed",
        "1",
        "--suppress-health-check",
        "all",
    ]
    run = subprocess.run(
        [sys.executable, "-m", "schemathesis.cli", *command], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert server.metric('poolhouse_requests_total{route="/pool"') > 100
