"""All that the service and the command line may use, beyond the public names. None of it is public.

A request goes through in one direction:

| step | names |
| --- | --- |
| decode | `files`, `from_text`, `read_model`; the element types `Array`, `DTYPES`, `RANGES`, `is_float`, `type_name` |
| check | `checked`, `Params`, `checked_downsample`, `DownsampleParams`, `RUNTIMES`, `MOST_THREADS` |
| refuse | `refusal`, `shown`, `unknown_name` |
| learn the cost | `resolver`, `Layer`, `Downsampling`, `Explanation`, `Comparison`, `Vectors`, `Audit`, `Meter` |
| compute | `execute`, `downsample_in_blocks` |
| describe the answers | each `...Answer` and the types of its parts |
| encode | `json_pieces`, `files` |
| do all that for an image's file | `imaging` |
| hold the work up, or stop it | `checkpoint` and its `HOOK` |
"""

from . import _files as files
from . import _imaging as imaging
from ._arrays.execute import execute
from ._arrays.plan import resolver
from ._checkpoint import HOOK, checkpoint
from ._downsampling.eager import downsample_in_blocks
from ._downsampling.params import DownsampleParams, Downsampling, checked_downsample
from ._errors import refusal, shown
from ._explaining.answers import (
    DialectName,
    DialectRefusal,
    DtypeName,
    ExplainAnswer,
    Number,
    RuntimeName,
    ShapeAnswer,
    Size,
)
from ._explaining.explain import Explanation
from ._files.reports import json_pieces
from ._frameworks import RUNTIMES
from ._info import Installation
from ._layer.layer import Layer, checked
from ._layer.params import Params, unknown_name
from ._layer.text import from_text
from ._machine import MOST_THREADS
from ._models.answers import AuditAnswer
from ._models.audit import Audit
from ._models.reading import Meter
from ._models.reading import read as read_model
from ._translating.answers import ParseAnswer, TranslateAnswer
from ._types import DTYPES, RANGES, Array, is_float, type_name
from ._verifying.answers import CompareAnswer, CoverageReport, DialectResult
from ._verifying.compare import Comparison
from ._verifying.vectors import Vectors
