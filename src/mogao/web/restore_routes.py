"""The HTTP routes of the restore page."""

import secrets
import shutil
import threading
from http import HTTPStatus
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from pydantic import BaseModel

from mogao.errors import MogaoError
from mogao.images.reader import ImageReader
from mogao.params.models import read_model_card
from mogao.registry import BASELINES
from mogao.runs.run_directory import read_settings
from mogao.web.uploaded_scan import LayerName, OutputName, UploadedScan
from mogao.workspace.paths import WorkspacePaths
from mogao.workspace.weight_backups import list_finished_runs

MAX_UPLOAD_GIB = 8
MAX_OPEN_SCANS = 8  # opening another deletes the oldest scan's files
SCAN_ID_BYTES = 8
DEFAULT_MODEL = "repeat"
DOWNLOADED_OUTPUTS = {"result", "sidecar", "mask"}  # the page displays the other outputs


class RestoreRequest(BaseModel):
    """The options for restoring an open scan."""

    model: str  # a name from the route /scans/models
    grow: int = 0  # px of the scan
    has_lines: bool = False  # whether to use the uploaded layer "lines"


def create_restore_router(workspace: WorkspacePaths | None, temp_directory: Path) -> APIRouter:
    """Create the routes that upload, restore and download scans. A workspace adds its trained runs to the models."""
    router = APIRouter(prefix="/scans")
    scans: dict[str, UploadedScan] = {}  # by id, oldest first
    restore_lock = threading.Lock()  # restores run one at a time

    def get_scan(scan_id: str) -> UploadedScan:
        if scan_id not in scans:
            raise MogaoError("That scan is no longer open. Open it again.")
        return scans[scan_id]

    @router.get("/models")
    def list_models() -> list[dict[str, Any]]:
        models = _find_models(workspace)
        return [{"name": name, "accepts_lines": _supports_lines(model)} for name, model in models.items()]

    @router.post("/new")
    async def upload_scan(name: str, request: Request) -> dict[str, Any]:
        scan_id = secrets.token_hex(SCAN_ID_BYTES)
        scan = UploadedScan.from_file_name(temp_directory / scan_id, name)
        await _save_request_body(request, scan.path)
        await run_in_threadpool(scan.write_scan_preview)
        scans[scan_id] = scan
        for expired_id in list(scans)[:-MAX_OPEN_SCANS]:
            shutil.rmtree(scans.pop(expired_id).directory)
        reader = ImageReader(scan.path)
        return {"id": scan_id, "width": reader.width, "height": reader.height}

    @router.post("/{scan_id}/layers/{layer}")
    async def upload_layer(scan_id: str, layer: LayerName, request: Request) -> None:
        await _save_request_body(request, get_scan(scan_id).get_layer_path(layer))

    @router.post("/{scan_id}/restore")
    def restore_scan(scan_id: str, options: RestoreRequest) -> None:
        scan = get_scan(scan_id)
        models = _find_models(workspace)
        if options.model not in models:
            raise MogaoError(f"There is no model {options.model}. Reload the page.")
        with restore_lock:
            scan.write_restoration(models[options.model], grow=options.grow, has_lines=options.has_lines)

    @router.get("/{scan_id}/{output}")
    def get_output(scan_id: str, output: OutputName) -> Response:
        path = get_scan(scan_id).get_output_path(output)
        if not path.exists():
            return Response(status_code=HTTPStatus.NOT_FOUND)
        download_name = path.name if output in DOWNLOADED_OUTPUTS else None
        return FileResponse(path, filename=download_name, headers={"Cache-Control": "no-store"})

    return router


def _find_models(workspace: WorkspacePaths | None) -> dict[str, str | Path]:
    """Return the `model` arguments for `restore` by display name: the baselines, default first, then trained runs."""
    baselines = sorted(BASELINES.list_names(), key=lambda name: name != DEFAULT_MODEL)
    models: dict[str, str | Path] = {name: name for name in baselines}
    if workspace:
        for run_directory in list_finished_runs(workspace):
            collection = run_directory.parent.name
            models[f"{collection}/{run_directory.name}"] = run_directory
    return models


def _supports_lines(model: str | Path) -> bool:
    """Return whether `model` is a trained run that accepts a line drawing."""
    return isinstance(model, Path) and read_model_card(read_settings(model).model).oracle


async def _save_request_body(request: Request, path: Path) -> None:
    """Stream the body to `path`. A body that is too large, or has no Content-Length, is rejected unread."""
    content_length = request.headers.get("content-length")
    if content_length is None or int(content_length) > MAX_UPLOAD_GIB * 2**30:
        raise MogaoError(f"The page accepts files of up to {MAX_UPLOAD_GIB} GiB. Use `mogao restore` for larger ones.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        async for chunk in request.stream():
            file.write(chunk)
