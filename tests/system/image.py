"""Serve from a built image as its configuration says, on a read-only root: `python -m tests.system.image JSON ROOT`."""

import json
import subprocess
import sys
from pathlib import Path

from tests import conformance
from tests.servers import Server, free_port

config, root, port = json.loads(Path(sys.argv[1]).read_text())["Docker"]["config"], Path(sys.argv[2]), free_port()
assert config["User"] == "65532:65532"
assert not [name for name in ("cc", "gcc", "g++", "clang") if (root / "usr/bin" / name).exists()]

READ_ONLY = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && mount --rbind /dev "$0/dev" && exec "$@"'
inside = [
    "unshare",
    "--mount",
    "sh",
    "-c",
    READ_ONLY,
    root,
    "chroot",
    f"--userspec={config['User']}",
    root,
    "env",
    "-i",
]
inside += [*config["Env"], "POOLHOUSE_HOST=127.0.0.1", f"POOLHOUSE_PORT={port}"]
health = [*inside, *config["Healthcheck"]["Test"][1:]]

with Server(command=[*inside, *config["Entrypoint"], *config["Cmd"]], port=port) as server:
    conformance.check(server.url)
    subprocess.run(health, check=True)
assert subprocess.run(health, capture_output=True, check=False).returncode == 1
print("The image serves as a non-root user on a read-only root, and its health check follows the service.")
