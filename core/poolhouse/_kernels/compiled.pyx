"""The compiled core holds the planner's search, the driver, the fast path of Plan and the other jobs."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyTypeObject
from libc.math cimport INFINITY, ceil, fabs, floor, floorf, pow, rint, rintf, sqrt, trunc
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from abi cimport *

import math

from poolhouse._checkpoint import HOOK

cnp.import_array()

include "schedule.pxi"

include "driver/general.pxi"
include "driver/runs.pxi"
include "driver/worker.pxi"
include "driver/reduce.pxi"
include "driver/columns.pxi"
include "driver/store.pxi"
include "driver/tiles.pxi"
include "driver/job.pxi"
include "driver/calls.pxi"

include "planner/arrangement.pxi"
include "planner/methods.pxi"
include "planner/tiling.pxi"
include "planner/cost.pxi"
include "planner/kernels.pxi"
include "planner/search.pxi"

include "summing/call.pxi"
include "gathering/call.pxi"
include "weighing/call.pxi"
include "backward/call.pxi"
