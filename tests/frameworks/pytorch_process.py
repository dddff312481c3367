"""A script. It replaces the pickled layers in a file with the kind of kernels that PyTorch chose, and its answers."""

import math
import pickle
import sys
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F


def average(x, p):
    """None for the departures that docs/reference/dialects.md lists."""
    last, rank = p["data_format"].endswith("C"), x.ndim - 2
    if math.prod(x.shape[1:-1] if last else x.shape[2:]) == 1 or (last and p.get("output_size") == [1, 1, 1]):
        return None
    tensor = torch._make_per_tensor_quantized_tensor(torch.from_numpy(x), p["input_scale"], p["input_zero_point"])
    tensor = tensor.permute(0, -1, *range(1, rank + 1)) if last else tensor
    if "output_size" in p:
        result = getattr(F, f"adaptive_avg_pool{rank}d")(tensor, p["output_size"])
    else:
        window = p["ksize"], p["strides"], [before for before, _ in p["explicit_paddings"]]
        options = {name: p[name] for name in ("ceil_mode", "count_include_pad", "divisor_override") if name in p}
        result = getattr(F, f"avg_pool{rank}d")(tensor, *window, **options)
    y = result.int_repr().numpy()
    return np.moveaxis(y, 1, -1) if last else y


if __name__ == "__main__":
    file = Path(sys.argv[1])
    answers = [average(x, p) for x, p in pickle.loads(file.read_bytes())]
    file.write_bytes(pickle.dumps((torch.backends.cpu.get_cpu_capability(), answers)))
