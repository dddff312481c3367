"""The recorded answers in ../shared/conformance, against a server: `python -m tests.conformance COMMAND...`."""

import subprocess
import sys

from .servers import ROOT, Server

RUNNER = ROOT.parent / "shared/conformance/check.py"


def check(url):
    for folder in (RUNNER.parent, RUNNER.parent / "runtimes"):
        command = [sys.executable, RUNNER, url, "--dir", folder, "--show", "99"]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        assert run.returncode == 0 and run.stdout.endswith("cases pass\n"), run.stdout + run.stderr
        print(run.stdout.splitlines()[-1])


if __name__ == "__main__":
    with Server(command=sys.argv[1:]) as server:
        assert all(server.http.get(path).is_success for path in ("/", "/playground/main.js", "/docs"))
        check(server.url)
