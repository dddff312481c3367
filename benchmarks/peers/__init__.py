"""Each framework, prepared to run one layer on a number of threads.

`prepare(layer, x, threads, form)` returns `(run, fetch)`: only `run` is timed, and `fetch` gives its output as an
array. The form is "window", the ordinary pooling operator, or for a global average any of the module's `GLOBAL_FORMS`.
A framework that lacks the layer's layout gets transposes inside its model, where its optimizer may remove them.
"""
