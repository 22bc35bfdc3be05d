"""Starting and stopping Prefect's server together with the workspace's flows."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from mogao.errors import MogaoError
from mogao.execution.console import log_message
from mogao.workspace.paths import WorkspacePaths
from mogao.workspace.project import read_project
from mogao.workspace.upgrade import upgrade_if_unedited

HOST = "127.0.0.1"
START_TIMEOUT = 180  # seconds
STOP_TIMEOUT = 8  # seconds between SIGINT and SIGKILL
POLL_INTERVAL = 0.25  # seconds


def serve_prefect(paths: WorkspacePaths, port: int) -> None:
    """Serve Prefect's UI and the flows until Ctrl-C. The history stays in the workspace, apart from other uses."""
    read_project(paths)  # invalid params should fail before the server starts
    if _is_listening(port):
        raise MogaoError(f"Port {port} is in use. Choose another with --port.")
    upgrade_if_unedited(paths, log_message)  # the flows file may be that of an earlier release
    url = f"http://{HOST}:{port}"
    environment = _build_environment(paths, url)
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.default_int_handler)

    with suppress(KeyboardInterrupt), ExitStack() as stack:
        server_arguments = ["-m", "prefect", "server", "start", "--host", HOST, "--port", str(port)]
        server = stack.enter_context(_start_python(server_arguments, paths.root, environment, subprocess.DEVNULL))
        _wait_for_server(server, port)
        flows_script = str(paths.flows_file.relative_to(paths.root))
        flows = stack.enter_context(_start_python([flows_script], paths.root, environment))
        log_message(f"Open {url}/deployments. Press Ctrl-C to stop the server.")
        while server.poll() is None and flows.poll() is None:
            time.sleep(POLL_INTERVAL)
        raise MogaoError("Prefect stopped; the cause is above.")


def _build_environment(paths: WorkspacePaths, url: str) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    return inherited | {
        "PREFECT_HOME": str(paths.prefect_home),
        "PREFECT_API_URL": f"{url}/api",
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": url,  # this and the next keep other websites from starting runs
        "PREFECT_SERVER_API_CSRF_PROTECTION_ENABLED": "true",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "DO_NOT_TRACK": "1",
    }


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _wait_for_server(server: psutil.Popen, port: int) -> None:
    deadline = time.monotonic() + START_TIMEOUT
    while not _is_listening(port):
        if server.poll() is not None or time.monotonic() > deadline:
            raise MogaoError("Prefect's server did not start; the cause is above.")
        time.sleep(POLL_INTERVAL)


@contextmanager
def _start_python(
    arguments: list[str], directory: Path, environment: dict[str, str], stdout: int | None = None
) -> Iterator[psutil.Popen]:
    """Run Python in a new process group, so that Ctrl-C reaches only this process, which stops the others in order."""
    options = {"cwd": directory, "env": environment, "stdin": subprocess.DEVNULL, "stdout": stdout}
    process = psutil.Popen([sys.executable, *arguments], start_new_session=True, **options)
    try:
        yield process
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # a second Ctrl-C must not interrupt the shutdown
        _stop_process_tree(process)


def _stop_process_tree(process: psutil.Popen) -> None:
    processes = []
    with suppress(psutil.Error):
        processes = [*process.children(recursive=True), process]
        process.send_signal(signal.SIGINT)
    _exited, still_running = psutil.wait_procs(processes, STOP_TIMEOUT)
    for remaining_process in still_running:
        with suppress(psutil.Error):
            remaining_process.kill()
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)  # any that started meanwhile
