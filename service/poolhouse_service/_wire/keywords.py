"""Parameters as text. A `nodata` past 2**53 is read to its last digit in any spelling, as a tensor's cells are."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from poolhouse._internal import from_text


class _Large(float):
    """A whole number of 54 to 64 bits that was written with a point or an exponent."""

    exact: int


def read_float(text: str) -> float:
    value = float(text)
    if not 2**53 <= abs(value) <= 2**64 or (exact := Decimal(text)) != int(exact):
        return value
    large = _Large(value)
    large.exact = int(exact)
    return large


def with_exact_nodata(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"nodata": fields["nodata"].exact} if isinstance(fields.get("nodata"), _Large) else fields


def read_keywords(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    texts = list(pairs)
    keywords = from_text(texts)
    if isinstance(keywords.get("nodata"), float):
        keywords["nodata"] = read_float(dict(texts)["nodata"].strip())
    return with_exact_nodata(keywords)
