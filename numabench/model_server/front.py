"""The HTTP side. Run it as `python -m model_server.front INSTANCES`, in the server's folder.

It reads `HOST`, `PORT`, `MAX_QUEUE` and `MAX_REQUEST_MIB` from the environment.
"""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from .config import SOCKET, Config
from .dispatch import Dispatcher
from .link import JSON_LENGTH

_FINISHING_S = 30
"""How long the requests that have arrived may take after SIGTERM."""
_KEEP_ALIVE_S = 75
"""How long an idle connection stays open, which is longer than load balancers keep theirs."""


class Front:
    _dispatcher: Dispatcher

    def __init__(self, config: Config, instances: int) -> None:
        self._config, self._instances = config, instances
        self._room = int(os.environ.get("MAX_QUEUE", 1024))
        self._most_mib = float(os.environ.get("MAX_REQUEST_MIB", 32))

    def app(self) -> Starlette:
        routes = [
            route
            for model in ("/v2/models/{name}", "/v2/models/{name}/versions/1")
            for route in (
                Route(f"{model}/infer", self._infer, methods=["POST"]),
                Route(f"{model}/ready", self._ready),
                Route(model, self._model_metadata),
            )
        ]
        about = {"name": "model_server", "version": "1", "extensions": ["binary_tensor_data"]}
        routes += [
            Route("/v2/health/ready", self._ready),
            Route("/v2/health/live", JSONResponse({"live": True})),
            Route("/v2", JSONResponse(about)),
        ]
        handlers = {HTTPException: _as_json, ClientDisconnect: _as_json}
        return Starlette(routes=routes, exception_handlers=handlers, lifespan=self._lifespan)

    @asynccontextmanager
    async def _lifespan(self, _: Starlette) -> AsyncIterator[None]:
        self._dispatcher = Dispatcher(self._config, self._instances)
        listener = await asyncio.start_unix_server(self._dispatcher.feed, os.environ[SOCKET])
        yield
        listener.close()

    def _refuse_unless_ready(self, request: Request) -> None:
        own = self._config.name
        if (name := request.path_params.get("name", own)) != own:
            raise HTTPException(404, f"unknown model '{name}'; this server has '{own}'")
        if not self._dispatcher.is_ready:
            raise HTTPException(503, "the model is not loaded in every instance")

    async def _ready(self, request: Request) -> Response:
        self._refuse_unless_ready(request)
        return JSONResponse({"name": self._config.name, "ready": True})

    async def _model_metadata(self, request: Request) -> Response:
        self._refuse_unless_ready(request)
        return JSONResponse(self._dispatcher.metadata)

    async def _infer(self, request: Request) -> Response:
        self._refuse_unless_ready(request)
        stated = request.headers.get(JSON_LENGTH)
        if stated is not None and not (stated.isdecimal() and len(stated) < 20):
            raise HTTPException(400, f"{JSON_LENGTH} must be a number of bytes")
        if self._room <= 0:
            raise HTTPException(503, "the queue is full; try again later")
        self._room -= 1
        try:
            body = await self._body_of(request), int(stated) if stated else None
            status, reply, json_length = await self._dispatcher.answer(body)
        finally:
            self._room += 1
        if json_length is None:
            return Response(reply, status, media_type="application/json")
        return Response(reply, status, {JSON_LENGTH: str(json_length)}, "application/octet-stream")

    async def _body_of(self, request: Request) -> bytes:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > self._most_mib * 2**20:
                raise HTTPException(413, f"the request is larger than {self._most_mib:g} MiB")
        return bytes(body)


async def _as_json(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code)
    return JSONResponse({"error": "the request was cut short"}, 400)


def main() -> None:
    front = Front(Config.read(Path(__file__).absolute().parents[1]), int(sys.argv[1]))
    uvicorn.run(
        front.app(),
        host=os.environ.get("HOST") or "127.0.0.1",
        port=int(os.environ.get("PORT") or 8000),
        workers=1,
        access_log=False,
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE_S,
        timeout_graceful_shutdown=_FINISHING_S,
    )


if __name__ == "__main__":
    main()
