"""The server of `mogao web`. It listens on loopback and rejects cross-origin requests."""

import socket
import tempfile
from collections.abc import Awaitable, Callable
from functools import lru_cache
from http import HTTPStatus
from pathlib import Path
from typing import Literal

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, JSONResponse

from mogao.errors import MogaoError
from mogao.evaluation.studies import Study, list_studies
from mogao.execution.console import log_message
from mogao.params.base import read_params
from mogao.params.project import Project
from mogao.web.restore_routes import create_restore_router
from mogao.web.screening_index import ScreeningIndex
from mogao.web.screening_routes import create_screening_router
from mogao.web.study_routes import create_study_router
from mogao.workspace.paths import WorkspacePaths

PageName = Literal["restore", "screening", "study"]
SharedAssetName = Literal["site", "layers"]

ASSET_DIRECTORY = Path(__file__).parent
LOOPBACK_IP = "127.0.0.1"
ALLOWED_HOSTNAMES = {LOOPBACK_IP, "localhost"}
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def serve_pages(workspace: WorkspacePaths | None, port: int = 0) -> None:
    """Serve the pages on loopback until the process is interrupted. With `port=0`, the system picks a free port."""
    with socket.create_server((LOOPBACK_IP, port)) as listener, tempfile.TemporaryDirectory() as temp_directory:
        app = create_app(workspace, Path(temp_directory))
        _, bound_port = listener.getsockname()
        log_message(f"Open http://{LOOPBACK_IP}:{bound_port}/ and press Ctrl-C here when you are done.")
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def create_app(workspace: WorkspacePaths | None, temp_directory: Path) -> FastAPI:
    """Create the application. Without a workspace only the restore page works. Uploads go to `temp_directory`."""
    app = FastAPI(openapi_url=None)
    app.middleware("http")(_enforce_same_origin)
    app.add_exception_handler(MogaoError, _create_error_response)
    app.add_exception_handler(OSError, _create_error_response)
    default_page: PageName = "screening" if workspace else "restore"

    @app.get("/{name}.{suffix}")
    def get_asset(name: SharedAssetName | PageName, suffix: Literal["css", "js"]) -> Response:
        path = ASSET_DIRECTORY / f"{name}.{suffix}"
        return FileResponse(path) if path.exists() else Response(status_code=HTTPStatus.NOT_FOUND)

    @app.get("/")
    @app.get("/{name}")
    def get_page(name: PageName = default_page) -> Response:
        return FileResponse(ASSET_DIRECTORY / f"{name}.html")

    curation_directory = (workspace or WorkspacePaths(temp_directory)).curation
    app.include_router(create_restore_router(workspace, temp_directory))
    app.include_router(create_study_router(curation_directory, _create_cached_reader(workspace, _read_studies)))
    app.include_router(create_screening_router(_create_cached_reader(workspace, ScreeningIndex)))
    return app


async def _enforce_same_origin(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    """Reject DNS rebinding by the Host header, and cross-site request forgery by the Origin header.

    A web site can make the user's browser send requests to loopback, but it cannot set either header.
    """
    host = request.headers.get("host", "")
    hostname, _, _ = host.partition(":")
    is_allowed_origin = request.method == "GET" or request.headers.get("origin") == f"http://{host}"
    if hostname not in ALLOWED_HOSTNAMES or not is_allowed_origin:
        return JSONResponse({"detail": "mogao web accepts requests only from its own pages."}, HTTPStatus.FORBIDDEN)
    response = await call_next(request)
    response.headers.update(SECURITY_HEADERS)
    return response


def _create_error_response(_request: Request, error: Exception) -> Response:
    """Send the message of an error that the user can fix. The pages show it in their status line."""
    return JSONResponse({"detail": str(error)}, HTTPStatus.CONFLICT)


def _read_studies(workspace: WorkspacePaths) -> list[Study]:
    studies = list_studies(read_params(Project, workspace=workspace.root), workspace.evaluations)
    for study in studies:
        for run_name, directory in study.run_directories.items():
            if not directory.exists():
                raise MogaoError(
                    f"The run {run_name} has not been evaluated on {study.collection}. Run `mogao run` first."
                )
    return studies


def _create_cached_reader[Result](
    workspace: WorkspacePaths | None, read_outputs: Callable[[WorkspacePaths], Result]
) -> Callable[[], Result]:
    """Return a function that calls `read_outputs(workspace)`, and caches the result until the pipeline runs again."""

    @lru_cache(maxsize=1)
    def read_once(paths: WorkspacePaths, _lock_modification_time: int) -> Result:
        return read_outputs(paths)

    def read_current_outputs() -> Result:
        if workspace is None:
            raise MogaoError("This page needs a workspace. Start `mogao web` in one.")
        lock_file = workspace.dvc_lock_file
        return read_once(workspace, lock_file.stat().st_mtime_ns if lock_file.exists() else 0)

    return read_current_outputs
