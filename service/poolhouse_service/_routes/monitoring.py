"""The routes for probes, monitoring and people."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

import poolhouse

from .. import _metrics
from .._problems import Problem
from .._schemas import answers, routes

router = APIRouter()
_LIBRARY = poolhouse.info()
_PAGE = (Path(__file__).parents[1] / "playground" / "index.html").read_bytes()
_NOTHING_FROM_ELSEWHERE = "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; frame-ancestors 'none'"


@router.get("/healthz", **routes.get(answers.HealthAnswer))
async def healthz() -> answers.HealthAnswer:
    """The liveness probe. It passes even while the service drains."""
    return {"status": "ok"}


@router.get("/readyz", **routes.get(answers.ReadyAnswer, 503))
async def readyz(request: Request) -> answers.ReadyAnswer:
    """The readiness probe. It fails from SIGTERM on."""
    if request.scope["visit"].service.draining.is_set():
        raise Problem(503, "service", "The service is shutting down.", {"Retry-After": "1"})
    return {"status": "ready"}


@router.get("/info", **routes.get(answers.InfoAnswer))
async def info(request: Request) -> answers.InfoAnswer:
    """The version, the instruction set, the threads for one request, and the limits."""
    service = request.scope["visit"].service
    return {**_LIBRARY, "threads": service.threads, "limits": _LIBRARY["limits"] | service.settings.limits()}


@router.get("/metrics", response_class=Response, **routes.METRICS)
def metrics() -> Response:
    """Prometheus metrics, summed over the workers."""
    return Response(_metrics.exposition(), media_type=CONTENT_TYPE_LATEST)


class PlaygroundFiles(StaticFiles):
    """A browser must ask whether each has changed, or after an upgrade it would mix two releases' modules."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"
        return response


@router.get("/", include_in_schema=False)
async def playground() -> Response:
    return HTMLResponse(_PAGE, headers={"Content-Security-Policy": _NOTHING_FROM_ELSEWHERE})
