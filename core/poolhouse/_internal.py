"""All that the service and the command line may use, beyond the public names. None of it is public."""

from . import _files as files
from . import _imaging as imaging
from ._arrays.execute import Pooling
from ._arrays.operation import Operation
from ._backward.gradient import Gradient
from ._backward.unpooling import Unpooling
from ._checkpoint import HOOK, checkpoint
from ._downsampling.operation import Downsampling
from ._errors import refusal, renaming, shown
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
from ._frameworks import MODEL_FORMATS, RUNTIMES
from ._frameworks.archive import ZIP_DAMAGE, ZipView
from ._frameworks.memory import Meter
from ._info import Installation
from ._layer.cost import Cost
from ._layer.layer import checked
from ._layer.params import Op, Params, unknown_name
from ._layer.text import from_text
from ._machine import MOST_THREADS
from ._models.answers import (
    NOT_SEEN,
    AuditAnswer,
    AuditedLayer,
    DiffAnswer,
    FixAnswer,
    FixReport,
    LayerChange,
    LayerDescription,
    LayerPair,
    LeftLayer,
    MeasuredDifference,
    SkippedLayer,
    StreamedAudit,
    TargetAnswer,
)
from ._models.audit import Audit
from ._models.diff import diff_within
from ._models.fix import fix_within
from ._models.reading import read as read_model
from ._models.source import MODEL_FILE, content_of, format_of
from ._translating.answers import Form, LayerParams, ListedOperator, ParseAnswer, TranslateAnswer
from ._types import DTYPES, RANGES, Array, Tensors, is_float, type_name
from ._verifying.answers import CompareAnswer, CoverageReport, DialectResult, VectorsAnswer
from ._verifying.dispatch import comparison_of
from ._verifying.vectors import Vectors, manifests
