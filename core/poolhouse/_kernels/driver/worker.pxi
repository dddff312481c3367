# Describes one call and one thread's part in it, and builds the grids that the kernels are given.

ctypedef struct Call:
    const Schedule *schedule
    const char *src
    const char *limit
    char *dst
    char *indices
    int threads
    int64_t items, batch, done, saw_nan
    int64_t taken[PH_MOST_THREADS][8]  # how many items are gone from each thread's range, a cache line apart


ctypedef struct View:
    char *at  # the tile's first plane and lane; the origin of z, y and x is up to the user
    int64_t plane, z, y, x


ctypedef struct Worker:
    const Call *call
    const Schedule *s
    const Recipe *recipe
    char *scratch
    ph_pace *pace
    int64_t start[6]  # where the current tile starts
    int64_t n[6]
    Run z_run
    Runs y_runs, y_alike, x_runs, x_alike
    int64_t x_begin, x_end  # the input columns that the tile reads
    int64_t x_origin        # the column at the start of a row of `columns`
    int saw_nan


cdef inline char *buffer_at(const Worker *w, int which) noexcept nogil:
    return w.scratch + w.s.buffer[which]


cdef inline bint fills_a_vector(const Worker *w, int64_t lanes) noexcept nogil:
    return lanes * w.recipe.acc_size >= w.recipe.isa.vector_bytes


cdef inline void set_loop(ph_grid *grid, int loop, int64_t n, int64_t src_step, int64_t dst_step) noexcept nogil:
    grid.n[loop], grid.src_step[loop], grid.dst_step[loop] = n, src_step, dst_step


cdef inline void span_runs(ph_grid *grid, const Worker *w, const View *src, const View *dst,
                           const Run *y, const Run *x) noexcept nogil:
    """Make the grid cover a rectangle of outputs."""
    grid.src = src.at + y.first * src.y + x.first * src.x
    grid.dst = dst.at + y.at * dst.y + x.at * dst.x
    grid.lanes = w.n[LANE]
    set_loop(grid, 0, w.n[PLANE], src.plane, dst.plane)
    set_loop(grid, 1, y.n, y.advance * src.y, dst.y)
    set_loop(grid, 2, x.n, x.advance * src.x, dst.x)


cdef inline Run each_of(int64_t n) noexcept nogil:
    """Return a run of n outputs that read one cell each."""
    return Run(0, n, 0, 1, 1, 1, False, False)


cdef void simplify(ph_grid *grid, int src_size, int dst_size) noexcept nogil:
    """Make the inner loops as long as the strides allow. Lengthen the run of lanes too, unless the sizes are 0."""
    cdef int loop, top = 3
    cdef int64_t n, src_step, dst_step
    for loop in range(2, -1, -1):
        n, src_step, dst_step = grid.n[loop], grid.src_step[loop], grid.dst_step[loop]
        if n == 1:
            continue
        if top == 3 and src_size and src_step == grid.lanes * src_size and dst_step == grid.lanes * dst_size:
            grid.lanes *= n
        elif top < 3 and src_step == grid.n[top] * grid.src_step[top] and dst_step == grid.n[top] * grid.dst_step[top]:
            grid.n[top] *= n
        else:
            top -= 1
            set_loop(grid, top, n, src_step, dst_step)
    for loop in range(top):
        set_loop(grid, loop, 1, 0, 0)
