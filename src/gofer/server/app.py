"""The ASGI app: the routes, the page, and the guard in front of them."""

import asyncio
import mimetypes
from collections.abc import AsyncIterator, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from gofer.core.errors import GoferError, StoreError, UsageError
from gofer.extras import needs_extra
from gofer.runners.local import MAX_RUNS
from gofer.runtime.base import BaseAgent
from gofer.runtime.client import Runs

with needs_extra("server"):
    from fastapi import Depends, FastAPI, Response
    from fastapi.exceptions import RequestValidationError
    from fastapi.middleware.cors import CORSMiddleware
    from fastapi.responses import FileResponse
    from fastapi.security import HTTPBearer
    from fastapi.staticfiles import StaticFiles
    from starlette.exceptions import HTTPException

    from gofer.server import markdown
    from gofer.server.actions import reply_routes, write_routes
    from gofer.server.ag_ui import ag_ui_routes
    from gofer.server.callers import Identify, authorise
    from gofer.server.chat import chat_routes
    from gofer.server.conversations import conversation_routes
    from gofer.server.errors import HTTPError, answer_error
    from gofer.server.evaluations import evaluation_routes
    from gofer.server.guard import Access, Guard, token_from_environment
    from gofer.server.runs import read_routes
    from gofer.server.schemas import Error, Served
    from gofer.server.service import Service
    from gofer.server.use_chat import use_chat_routes

_PAGE_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
PAGE = Path(__file__).with_name("page")
READY_SECONDS = 1

# Only to describe the token in OpenAPI. The guard is what checks it.
_BEARER = Depends(HTTPBearer(auto_error=False, description="GOFER_TOKEN, if the server has one"))
_ERRORS: dict[int | str, dict[str, Any]] = {"default": {"model": Error, "description": "An error"}}


def asgi_app(
    agent: BaseAgent,
    *,
    identify: Identify | None = None,
    token: str | None = None,
    hosts: Collection[str] = (),
    origins: Collection[str] = (),
    max_runs: int = MAX_RUNS,
    retain: float | None = None,
) -> FastAPI:
    """Serve an `Agent` or an `AgentExecutor` as `gofer serve` does, on the agent's own store.

    `identify` tells from a request which user sent it, and each then has only their own runs.
    A user confirms their own calls that need approval, unless it returns a `Caller` with
    `decides=False`. Without it, `token` is `GOFER_TOKEN` unless given. `hosts` are the server's
    names other than localhost, and `origins` are the other sites whose pages may call it. With
    `retain`, runs and conversations are deleted once untouched for so many seconds.
    """
    if not isinstance(agent, BaseAgent):
        raise UsageError(f"{agent!r:.100} is not an Agent or an AgentExecutor.")
    if isinstance(hosts, str) or isinstance(origins, str):
        raise UsageError('hosts and origins are lists, such as hosts=["agent.example.com"].')
    token = token or ("" if identify else token_from_environment())
    access = Access(token, hosts, origins, identify)
    service = Service(agent, {"server": "asgi_app"}, max_runs, retain=retain)
    return build_app(service.runs, access, service)


def build_app(runs: Runs, access: Access, service: Service | None = None) -> FastAPI:
    """Without a service, the app only shows the store."""

    @asynccontextmanager
    async def lifespan(app: object) -> AsyncIterator[None]:
        assert service
        await service.open()
        yield
        await service.close()

    app = FastAPI(
        title="gofer",
        version=version("gofer"),
        lifespan=lifespan if service else None,
        # A mounted app is sent no lifespan events, so a request wakes it too.
        dependencies=[Depends(service.open)] if service else [],
        exception_handlers=dict.fromkeys(
            [GoferError, HTTPException, RequestValidationError, Exception], answer_error
        ),
        generate_unique_id_function=lambda route: route.name,
        docs_url=None,  # both pages load their scripts from other sites
        redoc_url=None,
    )
    checks = [_BEARER, Depends(authorise(runs.store))]
    makers = write_routes, chat_routes, use_chat_routes, ag_ui_routes, conversation_routes
    routers = [make(service) for make in makers] if service else []
    reading = read_routes(runs, service.agent if service else None)
    for router in [reading, evaluation_routes(runs.store), markdown.router, *routers]:
        app.include_router(router, dependencies=checks, responses=_ERRORS)

    if service:
        app.include_router(reply_routes(service), responses=_ERRORS)

    @app.head("/health", include_in_schema=False)
    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    prober = ThreadPoolExecutor(1)  # a store that hangs must not take a thread for each probe

    @app.head("/ready", include_in_schema=False)
    @app.get("/ready")
    async def ready() -> dict[str, str]:
        """Answer 200 only while the store does."""
        probe = asyncio.wrap_future(prober.submit(runs.store.runs, limit=1))
        try:
            await asyncio.wait_for(probe, READY_SECONDS)
        except (StoreError, TimeoutError):  # anybody may ask, so the cause is left out
            raise HTTPError(503, "The store does not answer.") from None
        return {"status": "ok"}

    @app.get("/agent", dependencies=checks)
    async def read_agent() -> Served:
        """Say what is served."""
        if service is None:
            return Served(None, None, [])
        config = service.agent.config
        return Served(config.name, config.model.name if config.model else None, list(config.tools))

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(PAGE / "index.html")

    # Python takes these from Windows' registry, where programs often leave them wrong.
    for suffix, media_type in _PAGE_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app.mount("/static", StaticFiles(directory=PAGE))
    app.add_middleware(Guard, access=access)
    if access.origins:
        origins = list(access.origins)
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["*"],
            allow_credentials=True,  # for an `identify` that reads a cookie
        )
    return app
