"""The reader of .pt2 files, which `torch.export.save` writes. It needs no torch, and loads no pickle."""

import copy
import io
import sys
from typing import Any

from ...._errors import PoolError
from ...archive import Archive, is_zip
from ...framework import ModelFormat

MOST_CONSTANT_CELLS = 1 << 14
"""A larger constant is taken for weights, whose values are never read."""
OLD_GRAPH = "serialized_exported_program.json"
"""This member has the graph in an archive of PyTorch 2.7 or older."""
HOW_TO_EXPORT = 'export the module with `torch.export.save(torch.export.export(module, (x,)), "model.pt2")`'
UNREAD_FILES = {
    b"\x80[\x02-\x05]": f"a pickle, such as an old .pt or .pth file, which is never loaded; {HOW_TO_EXPORT}",
    b"....ET[0-9]{2}": "a .pte file of ExecuTorch; give the .pt2 file of the program that it was made from",
}


def _recognises(content: memoryview) -> bool:
    """Return whether PyTorch wrote an archive. That includes a .pt file, which the reader refuses with advice."""
    if not is_zip(content):
        return False
    marks = "archive_format", "models/model.json", "data.pkl"
    return any(name == OLD_GRAPH or name.partition("/")[2] in marks for name in Archive(content).names)


def _without_weights(torch: Any, program: Any) -> Any:
    """Return a shallow copy of a program that has only what the reader uses, so that saving it costs little."""

    def emptied(value: Any) -> Any:
        if not isinstance(value, torch.Tensor) or value.untyped_storage().nbytes() <= 8 * MOST_CONSTANT_CELLS:
            return value
        return torch.nn.Parameter(torch.empty(0)) if isinstance(value, torch.nn.Parameter) else torch.empty(0)

    light = copy.copy(program)
    light._state_dict = {name: emptied(value) for name, value in program.state_dict.items()}
    light._constants = {name: emptied(value) for name, value in program.constants.items()}
    light._example_inputs = None
    light._module_call_graph = []  # it cannot be saved if the module returns a class of its own
    return light


def _saved(given: object) -> bytes | None:
    """A Keras model on the torch backend is a Module too. It never gets here, as its own format is asked first."""
    torch = sys.modules.get("torch")
    if torch and isinstance(given, torch.jit.ScriptModule):
        advice = "pass `torch.export.export(module, (x,))` of the module that it was made from"
        raise PoolError("model", f"model is a TorchScript module, whose graph is not read; {advice}.")
    if torch and isinstance(given, torch.nn.Module):
        advice = "pass `torch.export.export(module, (x,))`, where x is an example input"
        raise PoolError("model", f"model is a torch.nn.Module, which has no shapes until it is exported; {advice}.")
    if not torch or not isinstance(given, torch.export.ExportedProgram):
        return None
    file = io.BytesIO()
    try:
        torch.export.save(_without_weights(torch, given), file)
    except Exception as error:  # torch raises many kinds for what it cannot serialize
        reason = str(error).strip().partition("\n")[0][:300].rstrip(".")
        raise PoolError("model", f"model is an ExportedProgram that torch cannot save: {reason}.") from error
    return file.getvalue()


MODEL_FORMAT = ModelFormat("pt2", _recognises, f"{__name__}.layers", "PyTorch", "pytorch", saved=_saved)
