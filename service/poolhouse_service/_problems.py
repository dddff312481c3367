"""Refusals that HTTP has a status of its own for. Any other PoolError is a 422."""

import json
from http import HTTPStatus

from poolhouse import PoolError

PROBLEM = "application/problem+json"


class Problem(PoolError):
    def __init__(self, status: int, parameter: str, detail: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(parameter, detail)
        self.status, self.headers = status, headers or {}

    def document(self) -> bytes:
        """Return the refusal as the JSON of RFC 9457."""
        fields = {"type": "about:blank", "title": HTTPStatus(self.status).phrase, "status": self.status}
        return json.dumps(fields | {"detail": str(self), "parameter": self.parameter}).encode()


def malformed(detail: str, parameter: str = "body") -> Problem:
    return Problem(400, parameter, detail)


def too_large(parameter: str, what: str, limit: float, setting: str) -> Problem:
    advice = "Ask for less at once" + (
        "" if setting == "fixed" else ", or have the service's operator raise that limit"
    )
    return Problem(
        413, parameter, f"{parameter} asks too much: {what}, and the limit ({setting}) is {limit}. {advice}."
    )


def overloaded(what: str = "memory (max_inflight_bytes)") -> Problem:
    return Problem(503, "body", f"The service is short of {what} now; try again.", {"Retry-After": "1"})
