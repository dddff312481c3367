"""The C headers of `poolhouse vectors`, as a compiler reads them."""

import subprocess

import pytest

from poolhouse._types import FRAMEWORK_TYPES
from tests.servers import POOLHOUSE

ECHO = """
#include <stdio.h>
#include "inputs.h"
#include "outputs.h"
int main(void) {
  fwrite(poolhouse_inputs, sizeof poolhouse_inputs, 1, stdout);
  fwrite(poolhouse_outputs, sizeof poolhouse_outputs, 1, stdout);
  return 0;
}
"""


@pytest.mark.parametrize("dtype", FRAMEWORK_TYPES)
def test_headers_are_c99_and_exact(tmp_path, dtype):
    layer = ["--shape", "1,4,4,2", "--dtype", dtype, "--op", "max", "--ksize", "2"]
    subprocess.run([*POOLHOUSE, "vectors", tmp_path / "v", *layer], check=True, capture_output=True)
    (tmp_path / "echo.c").write_text(ECHO)
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["cc", *strict, "-Iv", "-o", "echo", "echo.c"], cwd=tmp_path, check=True)
    stored = b"".join((tmp_path / "v" / name).read_bytes() for name in ("inputs.bin", "outputs.bin"))
    assert subprocess.check_output([tmp_path / "echo"]) == stored
