"""A small compressed file may be a huge image, so its header is checked before memory is spent."""

import os

from .._errors import PoolError, refusal

MAX_IMAGE_BYTES = 2**31
_VARIABLE = "POOLHOUSE_MAX_IMAGE_BYTES"


def image_limit(given: int | None) -> int:
    name, text = ("max_image_bytes", str(given)) if given is not None else (_VARIABLE, os.environ.get(_VARIABLE))
    if text and not (text.isdecimal() and len(text) < 20 and int(text)):
        raise refusal(name, "a positive number of bytes", text if given is None else given)
    return int(text or MAX_IMAGE_BYTES)


def check_decoded_size(size: int, limit: int) -> None:
    if size > limit:
        detail = f"its pixels take {size} bytes, over the limit of {limit}; raise --max-image-bytes or {_VARIABLE}."
        raise PoolError("max_image_bytes", detail)
