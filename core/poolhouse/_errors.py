"""The one refusal."""

import contextlib
import reprlib
from collections.abc import Iterator


class PoolError(ValueError):
    """A request that poolhouse refuses. `parameter` names what is at fault."""

    def __init__(self, parameter: str, detail: str) -> None:
        super().__init__(parameter, detail)
        self.parameter = parameter

    def __str__(self) -> str:
        return str(self.args[1])


_brief = reprlib.Repr()
_brief.maxlevel, _brief.maxlist, _brief.maxtuple, _brief.maxstring = 2, 10, 10, 60


def shown(value: object) -> str:
    """Return a user's value for a message. It is quoted, and short whatever its size."""
    if isinstance(value, int) and value.bit_length() > 128:
        return f"a {value.bit_length()}-bit integer"
    return _brief.repr(list(value) if isinstance(value, tuple) else value)


def refusal(parameter: str, allowed: str, given: object) -> PoolError:
    return PoolError(parameter, f"{parameter} must be {allowed}; got {shown(given)}.")


def missing_from(parameter: str, needed: str, given: object) -> PoolError:
    return PoolError(parameter, f"{parameter} must have {needed}; got {shown(given)}.")


@contextlib.contextmanager
def renaming(**names: str) -> Iterator[None]:
    """Have a refusal name its parameter as the caller knows it, as in `renaming(model="port")`."""
    try:
        yield
    except PoolError as error:
        if name := names.get(error.parameter):
            detail = str(error)
            if detail.startswith(f"{error.parameter} "):
                detail = name + detail.removeprefix(error.parameter)
            error.parameter, error.args = name, (name, detail)
        raise
