import os
import shutil

import pytest
from hypothesis import settings

# Tests reach nothing but the loopback servers that they start.
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", NO_ALBUMENTATIONS_UPDATE="1")
os.environ.update(
    {f"GIT_{role}_{part}": "mogao-test" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of hundreds of subprocesses would compile mogao again
os.environ.pop("SMITHSONIAN_API_KEY", None)
if "PYTEST_XDIST_WORKER" in os.environ:  # the other test processes use the other cores
    os.environ.update(OMP_NUM_THREADS="1", MOGAO_WORKERS="1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

SLOW_DIRECTORIES = {"workspace", "docs", "crawling", "report", "web"}


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Use one process more than there are cores, as many tests wait for a server or a timer."""
    return os.process_cpu_count() + 1


def pytest_collection_modifyitems(items):
    """Start the slowest files first, so that no process is left with one of them at the end."""
    items.sort(key=lambda item: item.path.parent.name not in SLOW_DIRECTORIES)


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """The data directory of eight synthetic murals, built into shards without DVC."""
    from helpers import build_dataset, get_mural, save_image

    root = tmp_path_factory.mktemp("dataset")
    for seed in range(8):
        save_image(root / "murals" / f"壁画 {seed}.png", get_mural(seed)[100:356, :512])
    return build_dataset(root, murals=root / "murals")


@pytest.fixture
def page():
    """A Chromium tab that fails the test on any script error."""
    from playwright.sync_api import sync_playwright

    executable = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable and not os.environ.get("CI"):
        pytest.skip("needs Chromium on PATH, or its path in CHROMIUM")
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=executable).new_page()
        errors = []
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
        assert errors == []
