# This is the fast path of Plan. A call with arrays like those of a recent one runs without any Python code.

cdef class Signature:
    """The type, shape and strides of an array."""

    cdef object dtype
    cdef int rank
    cdef bint is_packed
    cdef cnp.npy_intp shape[5]
    cdef cnp.npy_intp strides[5]

    def __cinit__(self, dtype, cnp.ndarray array):
        cdef cnp.npy_intp packed = cnp.PyArray_ITEMSIZE(array)
        cdef int axis
        self.dtype, self.rank, self.is_packed = dtype, cnp.PyArray_NDIM(array), True
        for axis in reversed(range(self.rank)):
            self.shape[axis], self.strides[axis] = cnp.PyArray_DIM(array, axis), cnp.PyArray_STRIDE(array, axis)
            self.is_packed &= self.strides[axis] == packed
            packed *= self.shape[axis]

    cdef bint fits(self, cnp.ndarray array) except -1:
        cdef int axis
        if cnp.PyArray_NDIM(array) != self.rank:
            return False
        for axis in range(self.rank):
            if (cnp.PyArray_DIM(array, axis) != self.shape[axis]
                    or cnp.PyArray_STRIDE(array, axis) != self.strides[axis]):
                return False
        return <object>cnp.PyArray_DESCR(array) is self.dtype or array.dtype == self.dtype

    cdef cnp.ndarray allocate(self):
        Py_INCREF(self.dtype)  # the array takes this reference
        return PyArray_Empty(self.rank, self.shape, <void *>self.dtype, 0)

    cdef cnp.ndarray allocate_aligned(self):
        """Return such an array, which must have no gaps. It starts on a cache line, where stores are quickest."""
        cdef cnp.npy_intp size = cnp.PyArray_MultiplyList(self.shape, self.rank) * self.dtype.itemsize + 63
        cdef cnp.ndarray memory = cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0), array
        cdef char *start = cnp.PyArray_BYTES(memory) + (-<size_t>cnp.PyArray_BYTES(memory) & 63)
        Py_INCREF(self.dtype)
        array = PyArray_NewFromDescr(
            &PyArray_Type, <void *>self.dtype, self.rank, self.shape, self.strides, start, cnp.NPY_ARRAY_WRITEABLE, NULL
        )
        cnp.set_array_base(array, memory)
        return array

    cdef cnp.ndarray cleared_indices(self):
        return cnp.PyArray_ZEROS(self.rank, self.shape, cnp.NPY_INT64, 0)


cdef extern from *:
    void Py_INCREF(object)
    object PyArray_Empty(int, cnp.npy_intp *, void *, int)
    object PyArray_NewFromDescr(void *, void *, int, cnp.npy_intp *, cnp.npy_intp *, void *, int, void *)
    PyTypeObject PyArray_Type


cdef bint is_plain_count(threads) except -1:
    return threads is None or type(threads) is int and 1 <= threads <= PH_MOST_THREADS


cdef class Binding:
    """A job and the arrays that it fits. `plan(careful)` gives the job, or one that redoes it if there is NaN."""

    cdef Job job, careful_job
    cdef Signature input, output
    cdef object plan, default_threads, out_dtype

    def __cinit__(self, plan, default_threads, out_dtype):
        self.job, self.plan, self.default_threads, self.out_dtype = plan(False), plan, default_threads, out_dtype

    def recognizing(self, cnp.ndarray x not None, cnp.ndarray out not None):
        """Return this binding, ready to tell whether later arrays are like these, which it has just been run on."""
        if self.input is None and cnp.PyArray_NDIM(x) == cnp.PyArray_NDIM(out) <= 5:
            self.input, self.output = Signature(x.dtype, x), Signature(self.out_dtype, out)
        return self

    cdef bint fits(self, cnp.ndarray x, out) except -1:
        if not self.input.fits(x):
            return False
        if out is None:
            return self.output.is_packed
        return (cnp.PyArray_CheckExact(out) and self.output.fits(out) and cnp.PyArray_ISWRITEABLE(out)
                and (end_of(x) <= cnp.PyArray_BYTES(out) or end_of(out) <= cnp.PyArray_BYTES(x)))

    def __call__(self, arrays, threads):
        self.fill(arrays.x, arrays.out, arrays.indices, threads)

    cdef fill(self, cnp.ndarray x, cnp.ndarray out, cnp.ndarray indices, threads):
        cdef int count = 1 if threads == 1 else self.job.useful_threads()
        if count > 1:
            count = min(count, self.default_threads() if threads is None else threads)
        if self.job.run(x, out, indices, count):
            self.careful_job = self.careful_job or self.plan(True)
            self.careful_job.run(x, out, indices, count)

    cdef object result(self, cnp.ndarray x, cnp.ndarray out, threads):
        cdef cnp.ndarray indices = self.output.cleared_indices() if self.job.schedule.recipe.gives_indices else None
        if out is None:
            out = self.output.allocate()
        self.fill(x, out, indices, threads)
        return out if indices is None else (out, indices)


cdef class Caller:
    """The base class of Plan. A call that no recent binding fits goes to the subclass's `_call`."""

    cdef tuple recent

    def __cinit__(self):
        self.recent = ()

    def _remember(self, Binding binding not None):
        if binding.input is not None and binding not in self.recent:
            self.recent = (binding,) + self.recent[:7]

    def __call__(self, x, out=None, threads=None):
        cdef Binding binding
        if cnp.PyArray_CheckExact(x) and is_plain_count(threads):
            for binding in self.recent:
                if binding.fits(x, out):
                    return binding.result(x, out, threads)
        return self._call(x, out, threads)


cdef object np_bool = cnp.PyArray_TypeObjectFromType(cnp.NPY_BOOL)


cdef object frozen(value, int depth):
    cdef type kind = type(value)
    if kind is str or kind is int or value is None:
        return value
    if kind is float or kind is bool:  # True == 1 == 1.0, and they are not all accepted alike
        return kind, value
    if (kind is list or kind is tuple) and depth and len(value) <= 10:
        return tuple([frozen(item, depth - 1) for item in value])
    if kind is type or isinstance(value, (cnp.integer, cnp.floating, cnp.dtype, np_bool, str)):
        return kind, value
    if cnp.PyArray_CheckExact(value) and value.size <= 10 and value.dtype.kind in "iuf":
        return frozen(value.tolist(), depth)
    raise LookupError


def fingerprint(dict params not None):
    """Return a cache key for parameters, or None if they hold anything unusual."""
    try:
        return tuple([(name, frozen(value, 2)) for name, value in params.items()])
    except LookupError:
        return None
