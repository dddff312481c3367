"""The recorded answers in ../shared/conformance, against a server: `python -m tests.conformance COMMAND...`."""

import subprocess
import sys

from .servers import ROOT, Server

RUNNER = ROOT.parent / "shared/conformance/check.py"
ANSWERED = {"  refusals-op-1: status 200, expected a refusal of op"}
"""That case takes `median` as its example of an op that does not exist."""


def check(url):
    for folder in (RUNNER.parent, RUNNER.parent / "runtimes"):
        command = [sys.executable, RUNNER, url, "--dir", folder, "--show", "99"]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        failures = {line for line in run.stdout.splitlines() if line.startswith("  ")}
        assert run.stdout.endswith("cases pass\n") and failures <= ANSWERED, run.stdout + run.stderr
        assert run.returncode == bool(failures)
        print(run.stdout.splitlines()[-1])


if __name__ == "__main__":
    with Server(command=sys.argv[1:]) as server:
        assert all(server.http.get(path).is_success for path in ("/", "/playground/main.js", "/docs"))
        check(server.url)
