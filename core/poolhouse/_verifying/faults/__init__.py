"""The mistakes that ports have. Each is described once, for `compare` to look for and `vectors` to expose.

A `Port` is a layer as a faulty implementation computes it. A `Slip` is one named mistake, with the port that has it.
A `Story` is one or two slips that would account for an output. A `Bench` runs ports on an input.
"""
