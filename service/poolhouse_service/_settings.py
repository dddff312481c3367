"""Every setting is a flag of `poolhouse serve` and a POOLHOUSE_* variable."""

import functools
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ByteSize, Field
from pydantic_settings import BaseSettings, SettingsConfigDict

from poolhouse._internal import MOST_THREADS

_Level = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)]
_MIB = 1 << 20
_DAY = 86400
_PERIOD = {"gt": 0, "le": _DAY}
_KEYS = r"^\s*[^,\s]+(\s*,\s*[^,\s]+)*\s*$"
_ORIGIN = r"\*|[\w+.-]+://[^\s,/*]+/?"
_ORIGINS = rf"^\s*({_ORIGIN})(\s*,\s*({_ORIGIN}))*\s*$"


def _flag(default: Any, description: str, **checks: Any) -> Any:
    return Field(default, description=description, **checks)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="POOLHOUSE_", frozen=True)

    host: str = _flag("127.0.0.1", "the address to listen on", min_length=1)
    port: int = _flag(8000, "the port to listen on", ge=0, le=65535)
    workers: int = _flag(1, "processes; each has its own max-inflight-bytes", ge=1)
    threads: int | None = _flag(None, "threads for one request (default: CPUs / workers)", ge=1, le=MOST_THREADS)
    api_key: str | None = _flag(None, "keys, separated by commas, for the routes that compute", pattern=_KEYS)
    cors_origins: str | None = _flag(
        None, "origins whose pages may call the service, separated by commas, or *", pattern=_ORIGINS
    )
    max_body_bytes: ByteSize = _flag(256 * _MIB, "the largest request body, also once inflated", gt=0)
    max_output_bytes: ByteSize = _flag(256 * _MIB, "the largest output tensor, with its indices", gt=0)
    max_taps: int = _flag(2**32, "the most work in a request: outputs times the cells of a window", ge=1)
    max_inflight_bytes: ByteSize = _flag(1024 * _MIB, "the memory that all requests hold together", gt=0)
    max_compute_seconds: float | None = _flag(
        None, "the longest that a request may compute (default: no limit)", **_PERIOD
    )
    max_connections: int = _flag(400, "for each worker; the idlest makes way for a new one", ge=1)
    max_json_depth: int = _flag(16, "the deepest nesting of a JSON body", ge=3, le=32)
    body_timeout: float = _flag(30, "seconds to send the headers; the longest pause in a body or an answer", **_PERIOD)
    drain_seconds: float = _flag(2, "how long to keep serving, unready, after SIGTERM", ge=0, le=_DAY)
    log_level: _Level = _flag("info", "debug, info (a line per request), warning or error")

    def limits(self) -> dict[str, Any]:
        return self.model_dump(include=set(LIMITS))


LIMITS = {name: field for name, field in Settings.model_fields.items() if name.startswith(("max_", "body_"))}


@functools.cache
def from_environment() -> Settings:
    return Settings()
