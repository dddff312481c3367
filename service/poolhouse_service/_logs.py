"""The log is one JSON object a line, on standard error. Bodies and queries are never logged."""

import logging
import sys
import time
from datetime import UTC, datetime
from typing import Any

import orjson


def _line(when: float, level: str, fields: dict[str, Any]) -> str:
    return orjson.dumps({"time": datetime.fromtimestamp(when, UTC), "level": level, **fields}).decode()


def log_request(fields: dict[str, Any]) -> None:
    """Write a request's line directly, as the logging module would add a fifth to the time of a small request."""
    sys.stderr.write(_line(time.time(), "info", fields) + "\n")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {"message": record.getMessage()}
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        return _line(record.created, record.levelname.lower(), fields)


def logging_config(level: str) -> dict[str, Any]:
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"json": {"()": f"{__name__}.JsonFormatter"}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
        "root": {"handlers": ["stderr"], "level": level.upper()},
    }
