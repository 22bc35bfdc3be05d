"""Rules for the project as a whole. `make lint` checks the layers of imports."""

import re
import sys
import tomllib

import pytest
from helpers import CHECKOUT, run_command
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


@pytest.mark.parametrize(
    ("modules", "forbidden_libraries"),
    [
        ("training.loop networks.models.stma evaluation.runs restoration.scans", "dvc prefect scrapy"),
        ("workspace.stages.train", "dvc prefect scrapy"),
        ("cli.main", "numpy pydantic torch"),
        ("workspace.stages.fingerprint", "torch cv2 scrapy dvc"),
    ],
)
def test_module_does_not_import_heavy_libraries(modules, forbidden_libraries):
    imports = ", ".join(f"mogao.{module}" for module in modules.split())
    loaded_modules = run_command(sys.executable, "-c", f"import sys, {imports}; print(*sys.modules)").split()
    assert set(forbidden_libraries.split()) & set(loaded_modules) == set()


def test_lock_names_only_public_hosts():
    hosts = set(re.findall(r"\w+://[^/\"]*", (CHECKOUT / "uv.lock").read_text()))
    assert hosts == {"https://pypi.org", "https://files.pythonhosted.org"}


def test_lower_bounds_are_the_locked_minor_versions():
    packages = tomllib.loads((CHECKOUT / "uv.lock").read_text())["package"]
    locked_versions = {package["name"]: package.get("version") for package in packages}
    for text in tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]:
        requirement = Requirement(text)
        (bound,) = requirement.specifier
        locked_version = locked_versions[canonicalize_name(requirement.name)]
        assert locked_version in requirement.specifier, text
        assert bound.version.split(".")[:2] == locked_version.split(".")[:2], text
