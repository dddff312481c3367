"""All that the service and the command line may use, beyond the public names. None of it is public.

A request goes through in one direction:

| step | names |
| --- | --- |
| decode | `files`, `from_text`, `read_model`; the element types `Array`, `DTYPES`, `RANGES`, `is_float`, `type_name` |
| check | `checked`, `Params`, `RUNTIMES`, `MOST_THREADS`; the refusals `refusal`, `shown`, `unknown_name` |
| resolve, and learn the cost | `resolver` gives a `Layer`; so do `Explanation`, `Comparison`, `Vectors`, `Audit` |
| compute | `execute`, `execute_in_blocks`; `checkpoint` and its `HOOK` hold the work up or stop it |
"""

from . import _files as files
from . import _stores as stores
from ._arrays.blocks import execute_in_blocks
from ._arrays.execute import execute
from ._arrays.plan import resolver
from ._checkpoint import HOOK, checkpoint
from ._errors import refusal, shown
from ._frameworks import RUNTIMES
from ._layer.layer import Layer, checked
from ._layer.params import Params, unknown_name
from ._layer.text import from_text
from ._machine import MOST_THREADS
from ._models import read as read_model
from ._porting.audit import Audit
from ._porting.compare import Comparison
from ._porting.explain import Explanation
from ._porting.vectors import Vectors
from ._types import DTYPES, RANGES, Array, is_float, type_name
