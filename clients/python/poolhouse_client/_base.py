"""What both clients share: their settings and their retry policy."""

import contextlib
import io
import os
from collections.abc import Iterator
from typing import Any

import httpx
import tenacity

from ._errors import PoolError, UnavailableError, error_of
from ._wire import Call

_BACKOFF = tenacity.wait_random_exponential(multiplier=0.1, max=10)
_LONGEST_ADVICE = 60


def _wait(state: tenacity.RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    return _BACKOFF(state) + min(getattr(error, "retry_after", 0.0), _LONGEST_ADVICE)


class Base:
    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        timeout: float | None = 60.0,
        retries: int = 5,
        concurrency: int = 4,
    ) -> None:
        """Connections are kept open until `close`, or the end of a `with` block.

        url: default POOLHOUSE_URL, or http://127.0.0.1:8000.
        api_key: default POOLHOUSE_API_KEY.
        timeout: seconds that connecting, or any one read or write, may take.
        retries: further tries after a 503 or a lost connection, with backoff and `Retry-After`.
        concurrency: how many parts of a large input travel at once.
        """
        for name, value, least in (("retries", retries, 0), ("concurrency", concurrency, 1)):
            if not isinstance(value, int) or value < least:
                raise PoolError(name, f"{name} must be an integer of at least {least}; got {value!r}.")
        url = url or os.environ.get("POOLHOUSE_URL") or "http://127.0.0.1:8000"
        key = (api_key or os.environ.get("POOLHOUSE_API_KEY", "")).strip()
        if not key.isprintable():
            raise PoolError("api_key", "api_key must be one line of text.")
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise PoolError("url", f"url must be like http://host:8000; got {url!r}.")
        self._concurrency, self._retries = concurrency, retries
        headers = {b"Authorization": f"Bearer {key}".encode()} if key else {}
        self._open(base_url=address, headers=headers, timeout=timeout)

    def _open(self, **options: Any) -> None:
        raise NotImplementedError

    def _policy(self, call: Call) -> dict[str, Any]:
        """Every route is idempotent. A probe is asked once, as its failure is its answer."""
        tries = 1 if call.path in ("healthz", "readyz") else self._retries + 1
        retry = tenacity.retry_if_exception_type(UnavailableError)
        return {"retry": retry, "stop": tenacity.stop_after_attempt(tries), "wait": _wait, "reraise": True}


@contextlib.contextmanager
def reaching(http: httpx.Client | httpx.AsyncClient) -> Iterator[None]:
    try:
        yield
    except httpx.RequestError as error:
        advice = "Check the address, and that the service is running."
        raise UnavailableError(f"No answer from {http.base_url.netloc.decode()}: {error!r}. {advice}") from error


def request_for(http: httpx.Client | httpx.AsyncClient, call: Call, body: Any) -> httpx.Request:
    content = body if call.method == "POST" else None
    return http.build_request(call.method, call.path, params=call.query, headers=call.headers, content=content)


def checked(streamed: httpx.Response, received: io.BytesIO) -> httpx.Response:
    """The body goes into a new response, as a streamed one is in a reference cycle and would keep it for long."""
    body = received.getvalue()  # this makes no copy, as joining pieces would
    response = httpx.Response(streamed.status_code, headers=streamed.headers, content=body, request=streamed.request)
    if not response.is_success:
        raise error_of(response)
    return response
