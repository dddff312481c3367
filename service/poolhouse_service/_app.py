"""The application of one worker process."""

import contextlib
import logging
import sys
import traceback
from collections.abc import AsyncIterator

from fastapi import FastAPI, Request, Response
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

import poolhouse
from poolhouse import PoolError
from poolhouse._internal import files

from . import _allocator
from ._gateway import Gateway, Service
from ._problems import PROBLEM, Problem, overloaded
from ._processes import watch_for_the_end
from ._routes import computing, inference, models, monitoring, pastes, porting, reference
from ._schemas.routes import components
from ._settings import from_environment
from ._wire.forms import JSON


def _as_problem(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    if isinstance(error, PoolError):
        return Problem(422, error.parameter, str(error))
    if isinstance(error, HTTPException):
        parameter = "method" if error.status_code == 405 else "path"
        detail = f"{error.detail}: /docs lists the routes."
        return Problem(error.status_code, parameter, detail, dict(error.headers or {}))
    if isinstance(error, ClientDisconnect):
        return Problem(400, "body", "The client left before the answer.")
    failed = Problem(500, "service", "The service failed. Its log has the cause, under this answer's X-Request-ID.")
    return overloaded() if isinstance(error, MemoryError) else failed


async def _refuse(request: Request, error: Exception) -> Response:
    problem = _as_problem(error)
    status, detail = problem.status, str(problem)
    if status == 500:
        logging.getLogger(__name__).error("Request %s failed.", request.scope["visit"].id.decode(), exc_info=error)
    traceback.clear_frames(error.__traceback__)  # they hold the body, which must go when its share does
    if request.scope["path"].startswith("/v2"):
        return Response(files.as_json({"error": detail}), 400 if status == 422 else status, problem.headers, JSON)
    return Response(problem.document(), status, problem.headers, PROBLEM)


def _with_shortcut(app: FastAPI) -> ASGIApp:
    """POST /pool goes straight to its route, as FastAPI's middleware would take a third of a small request's time."""

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        if (scope.get("method"), scope.get("path")) != ("POST", "/pool"):
            return await app(scope, receive, send)
        scope["route"], request = computing.router.routes[0], Request(scope, receive)
        try:
            response = await computing.pool(request)
        except Exception as error:
            response = await _refuse(request, error)
        await response(scope, receive, send)

    return dispatch


def _with_cors(app: ASGIApp, origins: str | None) -> ASGIApp:
    if not origins:
        return app
    allowed = [origin.strip().rstrip("/").lower() for origin in origins.split(",")]
    exposed = ["Poolhouse-Shape", "Poolhouse-Dtype", "Retry-After", "X-Request-ID", inference.HEADER_LENGTH]
    methods = ["GET", "HEAD", "POST"]
    return CORSMiddleware(app, allowed, allow_methods=methods, allow_headers=["*"], expose_headers=exposed)


def create_app() -> Gateway:
    service = Service(from_environment())
    sys.setswitchinterval(0.0001)  # the event loop may wait this long for the GIL at every read of every socket

    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        watch_for_the_end(service.settings.drain_seconds, service.draining.set)
        yield

    modules = computing, porting, models, pastes, monitoring, inference, reference
    app = FastAPIOffline(
        title="poolhouse",
        summary="Pooling as TensorFlow, TFLite, QNNPACK, PyTorch, ONNX, TOSA and OpenVINO each compute it.",
        description="To generate a client, use [/openapi.json](/openapi.json), which also describes the binary bodies.",
        version=poolhouse.info()["version"],
        redoc_url=None,
        redirect_slashes=False,
        swagger_ui_parameters={"url": reference.PATH, "validatorUrl": None},
        lifespan=lifespan,
        routes=[route for module in modules for route in module.router.routes],
        exception_handlers=dict.fromkeys([PoolError, HTTPException, ClientDisconnect, MemoryError, Exception], _refuse),
    )
    app.mount("/playground", monitoring.PlaygroundFiles(packages=[(__package__, "playground")]))
    app.openapi()["components"] = components()
    _allocator.configure()
    return Gateway(_with_cors(_with_shortcut(app), service.settings.cors_origins), service)
