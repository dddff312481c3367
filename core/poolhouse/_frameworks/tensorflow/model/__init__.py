"""The reader of .keras files. It needs neither Keras nor TensorFlow, and never opens the weights."""

import io
import json
import re
import sys
import zipfile
from typing import Any

from ...._errors import PoolError
from ...archive import Archive, is_zip
from ...framework import ModelFormat

CONFIG, METADATA = "config.json", "metadata.json"
UNREAD_FILES = {
    b"\x89HDF": "an HDF5 file, such as Keras's .h5; save it again with"
    " `keras.models.load_model('model.h5', compile=False).save('model.keras')`",
}
SAVED_MODEL = re.compile(rb"\x08\x01\x12[\x80-\xff]{0,4}[\x01-\x7f]\x0a")
"""The start of a saved_model.pb. It could pass for that of an ONNX file, so it is claimed here and then refused."""


def _recognises(content: memoryview) -> bool:
    return CONFIG in Archive(content).names if is_zip(content) else SAVED_MODEL.match(content) is not None


def _saved(given: Any) -> bytes | None:
    """Return a Keras model as a .keras file without weights."""
    packages = (kind.__module__.partition(".")[0] for kind in type(given).__mro__ if kind.__name__ == "Model")
    package = next((one for one in packages if one in ("keras", "tf_keras")), None)
    if package is None:
        return None
    try:
        config = given.to_json()
    except Exception as error:  # each custom layer's get_config is the user's own code
        reason = " ".join(str(error).split()).partition(". ")[0][:200].rstrip(".")
        raise PoolError("model", f"model is a Keras model that Keras cannot save: {reason}.") from error
    version = getattr(sys.modules[package], "__version__", "2")  # only Keras 2 may lack it
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(METADATA, json.dumps({"keras_version": version}))
        archive.writestr(CONFIG, config)
    return file.getvalue()


MODEL_FORMAT = ModelFormat(
    "keras",
    _recognises,
    f"{__name__}.layers",
    "Keras on TensorFlow",
    usual_runtime="tensorflow",
    saved=_saved,
)
