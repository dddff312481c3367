import subprocess
import sys

from tests.servers import ROOT


def test_the_script_in_the_docs(server):
    printed = subprocess.check_output([sys.executable, ROOT / "examples/real_data.py", server.url], text=True)
    assert printed.count(": equal") == 4
