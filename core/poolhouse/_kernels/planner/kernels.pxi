# Lists the instruction sets, and finds the kernels that each has for a recipe.

CODES = {
    "float32": PH_F32, "float64": PH_F64, "float16": PH_F16, "bfloat16": PH_BF16, "int8": PH_I8, "uint8": PH_U8,
    "int16": PH_I16, "uint16": PH_U16, "int32": PH_I32, "uint32": PH_U32, "int64": PH_I64, "uint64": PH_U64,
    "int128": PH_I128, "bool": PH_U8,
    "add": PH_ADD, "best": PH_BEST, "best_watch": PH_BEST_WATCH, "best_nan": PH_BEST_NAN, "arg": PH_ARG,
    "arg_nan": PH_ARG_NAN,
    "plain": PH_PLAIN, "dequantize": PH_DEQUANTIZE, "square": PH_SQUARE, "power": PH_POWER,
} | {ph_formula_names[code].decode(): code for code in range(PH_FORMULA_COUNT)}


cdef class InstructionSet:
    """One build of the vector kernels."""

    cdef const ph_isa *isa
    cdef double weights[<int>COUNTS]
    cdef readonly str name

    def weigh(self, nanoseconds):
        """Set what each count of cost.pxi costs."""
        for name, weight in nanoseconds.items():
            self.weights[<int>Count[name.upper()]] = weight


cdef list found_sets = []


def instruction_sets():
    """Return the instruction sets that this CPU runs, lowest first."""
    cdef InstructionSet one
    while ph_isa_at(len(found_sets)):
        one = InstructionSet.__new__(InstructionSet)
        one.isa = ph_isa_at(len(found_sets))
        one.name = one.isa.name.decode()
        found_sets.append(one)
    return found_sets[:]


cdef void put_bound(char *to, int kind, value):
    if kind < PH_I8:
        write_real(to, kind, value)
    else:
        write_integer(to, kind, (<int128><int64_t>(value >> 64) << 64) + <uint64_t>(value % 2**64))


cdef int fill_reducer(Reducer *reducer, const ph_isa *isa, accumulation) except -1:
    cdef ph_accumulation *how = &reducer.how
    how.combine, how.load = CODES[accumulation.combine], CODES[accumulation.load]
    how.in_type, how.acc_type = CODES[accumulation.in_type], CODES[accumulation.acc_type]
    how.lowest, how.magnitude, how.power = accumulation.lowest, accumulation.magnitude, accumulation.power
    how.zero, how.scale = accumulation.zero, accumulation.scale
    put_bound(how.seed, how.acc_type, accumulation.seed)
    if how.acc_type != PH_I128:
        put_bound(how.lo, how.acc_type, accumulation.lo)
        put_bound(how.hi, how.acc_type, accumulation.hi)
    reducer.in_size, reducer.loops = size_of(how.in_type), isa.reducers(how)
    if not reducer.loops.box:
        reducer.loops.box = general_box
    return 0


cdef class Kernels:
    """A recipe in the driver's terms. What the instruction set declines goes to the general kernels."""

    cdef Recipe recipe
    cdef readonly bint reduces_vectors

    def __cinit__(self, InstructionSet isa not None, recipe):
        cdef Recipe *r = &self.recipe
        r.isa, r.weights, r.vector_finish = isa.isa, isa.weights, True
        fill_reducer(&r.of_input, r.isa, recipe.of_input)
        fill_reducer(&r.of_partials, r.isa, recipe.of_partials)
        fill_reducer(&r.of_first_taps, r.isa, recipe.of_input._replace(combine="best_nan"))
        r.keeps_first_nan = recipe.keeps_first_nan
        for i, finishing in enumerate(recipe.finishings):
            bounds = {name: (getattr(finishing, name) + 2**63) % 2**64 - 2**63 for name in ("q_lo", "q_hi")}
            fields = finishing._replace(**bounds)._asdict().items()
            r.finishing[i] = {name: CODES[value] if type(value) is str else value for name, value in fields}
            r.finisher[i] = r.isa.finisher(&r.finishing[i])
            if not r.finisher[i]:
                r.finisher[i], r.vector_finish = general_finish, False
        r.in_size, r.acc_size, r.out_size = r.of_input.in_size, r.of_partials.in_size, size_of(r.finishing[0].out_type)
        r.grouped, r.divisor, r.ordered, r.trivial = recipe.grouped, recipe.divisor, recipe.ordered, recipe.trivial
        r.clamps, r.counts_taps, r.counts_divisors = recipe.clamps, recipe.counts_taps, recipe.counts_divisors
        r.rounds = r.of_input.how.combine == PH_ADD and r.of_input.how.acc_type < PH_I8
        r.gives_indices = r.of_input.how.combine >= PH_ARG
        # The general kernel neither divides nor clamps, so what it reduces must be finished apart.
        self.reduces_vectors = r.of_input.loops.box != general_box and r.of_partials.loops.box != general_box
        r.can_fuse = r.trivial and self.reduces_vectors and not (r.gives_indices or r.keeps_first_nan)
        r.copies = r.trivial and r.of_partials.loops.box != general_box and r.of_input.how.acc_type >= PH_I8
        if r.keeps_first_nan and r.of_first_taps.loops.box == general_box:
            self.reduces_vectors = False
