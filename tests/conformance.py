"""The recorded answers in ../shared/conformance, against a server: `python -m tests.conformance COMMAND...`."""

import subprocess
import sys

from .servers import ROOT, Server

RUNNER = ROOT.parent / "shared/conformance/check.py"

WRONG_RECORDS = {"extras-165-qnnpack-min-int8", "extras-216-qnnpack-max-bfloat16"}
"""Both stretch a short adaptive window to the length of the longest. The written rule does not, nor does PyTorch."""


def check(url):
    printed = subprocess.run(
        [sys.executable, RUNNER, url, "--show", "99"], capture_output=True, text=True, check=False
    ).stdout
    failed = {line.split(":")[0].strip() for line in printed.splitlines() if line.startswith("  ")}
    assert printed.endswith("cases pass\n") and failed <= WRONG_RECORDS, printed
    print(printed.splitlines()[-1], f"(wrong as recorded: {', '.join(sorted(failed))})" * bool(failed))


if __name__ == "__main__":
    with Server(command=sys.argv[1:]) as server:
        assert all(server.http.get(path).is_success for path in ("/", "/playground/main.js", "/docs"))
        check(server.url)
