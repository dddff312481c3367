# Lets Python run a job of the weighing kernels. weighing.h says what each field means.

cdef extern from "weighing/weighing.h" nogil:
    ctypedef struct ph_weighing:
        ph_gathering blocks
        const char *weights
        const char *weights_limit
        int weight_type
        int64_t weight_step[64]
        int64_t weight_after_count


ctypedef int (*WeighingKernel)(const ph_weighing *, int, ph_checkpoint_fn) except -1 nogil


cdef class Weighing(Gathering):
    """It is planned as a job of the gathering kernels is. The weights may have any layout, and any type, at each call."""

    def __call__(self, arrays, threads):
        cdef ph_weighing job
        cdef cnp.ndarray weights = arrays.weights
        cdef WeighingKernel kernel = <WeighingKernel>self.isa.weigh
        cdef int at, failed, count = self.thread_count(threads)
        memset(&job, 0, sizeof(job))
        self.bind(&job.blocks, arrays)
        if weights is not None:
            job.weights, job.weights_limit = cnp.PyArray_BYTES(weights), end_of(weights)
            job.weight_type = CODES[arrays.weights.dtype.name]
            for at in range(job.blocks.rank):
                job.weight_step[at] = cnp.PyArray_STRIDE(weights, at)
        if arrays.out_weights is not None:
            job.weight_after_count = cnp.PyArray_BYTES(arrays.out_weights) - job.blocks.data[PH_OUTPUT_VALIDITY]
        with nogil:
            failed = kernel(&job, count, checkpoint)
        if failed:
            raise MemoryError("no memory for the cells of a block")
