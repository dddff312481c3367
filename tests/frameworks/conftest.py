import sys
import warnings

import pytest

warnings.filterwarnings("ignore", message=".*quantized.*")


@pytest.fixture(autouse=True)
def _x86_engine():
    yield
    if torch := sys.modules.get("torch"):
        torch.backends.quantized.engine = "x86"
