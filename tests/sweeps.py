"""Long sweeps, of which the quick tests run a sample and CI runs the rest."""

import pytest


def sampled(names, cases, every, first=0, **options):
    """Parametrize a test, and mark all but every so many of its cases as a sweep."""
    rows = [(case,) if isinstance(names, str) else case for case in cases]
    quick = range(first, len(rows), every)
    marked = [pytest.param(*row, marks=[] if at in quick else pytest.mark.sweep) for at, row in enumerate(rows)]
    return pytest.mark.parametrize(names, marked, **options)
