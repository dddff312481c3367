"""The files of a multipart form."""

import multipart

from poolhouse._internal import checkpoint, shown

from .._problems import Problem, malformed

FORM = "multipart/form-data"
_CHUNK = 256 << 10
_ALIGNMENT = 16


def _boundary(content_type: str, names: tuple[str, ...]) -> str:
    kind, options = multipart.parse_options_header(content_type)
    if kind != FORM or not options.get("boundary"):
        example = " ".join(f"-F {name}=@FILE" for name in names)
        detail = f"Content-Type must be {FORM} with a boundary, as curl {example} sends it; got {shown(content_type)}."
        raise Problem(415, "Content-Type", detail)
    return str(options["boundary"])


def read_parts(body: memoryview, content_type: str, names: tuple[str, ...]) -> list[memoryview]:
    """Return the parts with these names. The form must have each of them once, and no other.

    The parts take no memory of their own: each is written back over the bytes of the body that have been parsed.
    """
    boundary, expected = _boundary(content_type, names), f"the form has the parts {' and '.join(names)}"
    parts: dict[str, memoryview] = {}
    name, start, end = "body", 0, 0
    try:
        parser = multipart.PushMultipartParser(boundary)
        for at in range(0, len(body), _CHUNK):
            checkpoint()
            for event in parser.parse(bytes(body[at : at + _CHUNK])):
                if isinstance(event, multipart.MultipartSegment):
                    name = event.name or ""
                    if name not in names:
                        raise Problem(422, name[:60] or "body", f"{shown(name)} is not a known part; {expected}.")
                    if name in parts:
                        raise Problem(422, name, f"{name} must be given once; the form has it twice.")
                    start = end = end + -end % _ALIGNMENT  # a part's headers are longer than this gap
                elif event:
                    body[end : end + len(event)] = event
                    end += len(event)
                else:
                    parts[name], name = body[start:end], "body"
    except multipart.MultipartError as error:
        raise malformed(f"body is not a valid multipart form: {shown(str(error))}.") from None
    try:
        parser.close()
    except multipart.MultipartError:
        raise malformed(f"{name} is cut short: the form ends before its closing boundary.", name) from None
    for name in names:
        if name not in parts:
            raise Problem(422, name, f"{name} is missing; {expected}.")
    return [parts[name] for name in names]
