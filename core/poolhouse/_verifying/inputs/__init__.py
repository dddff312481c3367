"""The inputs that are aimed at faults. `vectors` lays them out on whole tensors, and `audit` on single windows.

Every value comes from a seeded stream of integers by exactly rounded steps, so it is the same on every machine.
"""
