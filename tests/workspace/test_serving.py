import json
import signal
import socket
import subprocess
import time
import urllib.error
import urllib.request

import psutil
import pytest
from helpers import MOGAO_EXECUTABLE, edit_params, get_mural, run_mogao

from mogao.images.codec import encode_jpeg
from mogao.sources.demo.collection import DemoImage
from mogao.sources.demo.server import build_iiif_responses, serve_responses
from mogao.storage.tables import read_rows


def query_api(port, resource):
    """Prefect's filters are POST requests, which need a token that other web sites cannot read."""
    url = f"http://127.0.0.1:{port}/api"
    token = json.load(urllib.request.urlopen(f"{url}/csrf-token?client=test"))["token"]
    headers = {"Content-Type": "application/json", "Prefect-Csrf-Token": token, "Prefect-Csrf-Client": "test"}
    return json.load(urllib.request.urlopen(urllib.request.Request(f"{url}/{resource}/filter", b"{}", headers)))


def test_scheduled_flow_adds_new_image_to_shards(tmp_path):
    images = [DemoImage(f"wall-{n}", f"Wall {n}", encode_jpeg(get_mural(n)[100:356])) for n in range(4)]
    workspace, responses = tmp_path / "w", {}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with serve_responses(responses) as url:
        responses |= build_iiif_responses(images[:3], url)
        settings = ("collections.murals.0.delay=0", "masks={square: {per_bin: 1}}", "schedules.refresh='* * * * *'")
        run_mogao(
            "init",
            workspace,
            f"--collection=murals={url}/collection.json",
            *(f"--set={setting}" for setting in settings),
        )
        source_without_key = {"kind": "smithsonian", "url": f"{url}/search", "search": "silk", "required": False}
        edit_params(workspace, lambda params: params["collections"]["murals"].append(source_without_key))
        run_mogao("run", "crawl", cwd=workspace)
        responses |= build_iiif_responses(images, url)

        with psutil.Popen(
            [MOGAO_EXECUTABLE, "serve", "--port", str(port)], cwd=workspace, stderr=subprocess.PIPE, text=True
        ) as serve:
            try:
                assert any("Open http://127.0.0.1" in line for line in serve.stderr)
                deadline = time.monotonic() + 300
                while not {run["state_type"] for run in query_api(port, "flow_runs")} & {
                    "COMPLETED",
                    "FAILED",
                    "CRASHED",
                }:
                    assert time.monotonic() < deadline
                    time.sleep(2)
                artifacts = sorted(query_api(port, "artifacts"), key=lambda artifact: artifact["created"])
                tasks = [
                    task for task in query_api(port, "task_runs") if task["flow_run_id"] == artifacts[0]["flow_run_id"]
                ]
                assert len(query_api(port, "deployments")) == 3
                assert "in use" in run_mogao("serve", "--port", port, cwd=workspace, fails=True)
                with pytest.raises(urllib.error.HTTPError, match="403"):
                    urllib.request.urlopen(f"http://127.0.0.1:{port}/api/flow_runs/filter", b"{}")
                child_processes = serve.children(recursive=True)
                listening_hosts = {
                    connection.laddr.ip
                    for child in child_processes
                    for connection in child.net_connections()
                    if connection.status == "LISTEN"
                }
                titles = {row["title"] for file in workspace.glob("data/shards/murals/*") for row in read_rows(file)}
            finally:
                serve.send_signal(signal.SIGTERM)
                serve.communicate(timeout=60)

    row, incomplete_row = json.loads(artifacts[0]["data"])
    assert [row[key] for key in ("new", "unchanged", "duplicate", "refused", "failed")] == [1, 3, 0, 0, 0]
    assert (incomplete_row["whole"], row["whole"]) == ("no", "yes")
    assert {task["name"]: (task["state_type"], task["run_count"]) for task in tasks} == {
        "iiif": ("COMPLETED", 1),
        "smithsonian": ("FAILED", 1),
    }
    assert titles == {f"Wall {n}" for n in range(4)} and listening_hosts == {"127.0.0.1"}
    assert serve.returncode == 0 and psutil.wait_procs(child_processes, 2)[1] == []
