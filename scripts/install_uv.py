"""Download the uv executable that uv.lock pins: install_uv.py LOCK_FILE TARGET_FILE.

This runs before the environment exists, so it needs neither pip nor venv, and works on Python 3.6 and later.
"""

import hashlib
import io
import platform
import re
import sys
import zipfile
from pathlib import Path
from urllib.request import urlopen

TIMEOUT = 120  # seconds
WHEEL_PATTERN = r'url = "([^"]+/uv-[^"/]+\.whl)", hash = "sha256:([0-9a-f]+)"'
MANUAL_INSTALLATION = "Install uv (https://docs.astral.sh/uv/), then run make with UV=uv."


def find_wheel(lock_file: Path) -> tuple[str, str]:
    """Return the URL and SHA-256 of uv's wheel for this machine."""
    system = "macosx" if platform.system() == "Darwin" else "manylinux"
    for url, sha256 in re.findall(WHEEL_PATTERN, lock_file.read_text("utf-8")):
        if system in url and url.endswith(f"_{platform.machine()}.whl"):
            return url, sha256
    sys.exit(f"{lock_file} has no uv for {platform.system()} on {platform.machine()}. {MANUAL_INSTALLATION}")


def install_uv(lock_file: Path, target_file: Path) -> None:
    """Download and verify the wheel, and extract its executable to `target_file`."""
    url, sha256 = find_wheel(lock_file)
    try:
        with urlopen(url, timeout=TIMEOUT) as response:
            content = response.read()
    except OSError as error:
        sys.exit(f"Could not download {url}: {error}. {MANUAL_INSTALLATION}")
    if hashlib.sha256(content).hexdigest() != sha256:
        sys.exit(f"{url} does not have the SHA-256 in {lock_file}. {MANUAL_INSTALLATION}")

    wheel = zipfile.ZipFile(io.BytesIO(content))
    executable_name = next(name for name in wheel.namelist() if name.endswith("/scripts/uv"))
    target_file.parent.mkdir(parents=True, exist_ok=True)
    temporary_file = target_file.with_suffix(".partial")
    temporary_file.write_bytes(wheel.read(executable_name))
    temporary_file.chmod(0o755)
    temporary_file.replace(target_file)


if __name__ == "__main__":
    install_uv(Path(sys.argv[1]), Path(sys.argv[2]))
