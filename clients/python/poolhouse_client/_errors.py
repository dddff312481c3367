"""Everything that the client raises is a PoolhouseError."""

import contextlib

import httpx


class PoolhouseError(Exception):
    """`status` is the HTTP status, and `request_id` finds the request in the service's log; None without an answer."""

    status: int | None = None
    request_id: str | None = None


class PoolError(PoolhouseError, ValueError):
    """A refusal, which is never retried. `parameter` names what is at fault."""

    def __init__(self, parameter: str, detail: str) -> None:
        super().__init__(parameter, detail)
        self.parameter = parameter

    def __str__(self) -> str:
        return str(self.args[1])


class LimitError(PoolError):
    """The request is past one of the service's limits, even for one item of its batch, or one block."""


class AuthenticationError(PoolError):
    """The API key is missing or wrong."""


class UnavailableError(PoolhouseError):
    """The service could not be reached, or had no room, on any try. `retry_after` is its last advice, in seconds."""

    retry_after = 0.0


class ServiceError(PoolhouseError):
    """The service failed, or something else answered in its place."""


def error_of(response: httpx.Response) -> PoolhouseError:
    status, parameter = response.status_code, None
    detail = f"{response.url.host} answered {status} {response.reason_phrase}."
    with contextlib.suppress(ValueError, KeyError, TypeError):
        problem = response.json()
        detail, parameter = problem["detail"], problem["parameter"]
    error: PoolhouseError
    if status in (408, 429, 502, 503, 504):
        error = UnavailableError(detail)
        advice = response.headers.get("Retry-After", "")
        error.retry_after = float(advice) if advice.isdecimal() else 0.0
    elif status in (401, 413) or (response.is_client_error and parameter):
        error = {401: AuthenticationError, 413: LimitError}.get(status, PoolError)(parameter or "body", detail)
    else:
        error = ServiceError(detail)
    error.status, error.request_id = status, response.headers.get("X-Request-ID")
    return error
