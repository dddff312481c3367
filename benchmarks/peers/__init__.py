"""Each framework, prepared to run one layer on one thread.

`prepare(layer, x)` returns `(run, fetch)`: only `run` is timed, and `fetch` gives its output as an array. A framework
that lacks the layer's layout gets transposes inside its model, where its optimizer may remove them.
"""
