"""Creating a workspace from the packaged template."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from mogao.errors import MogaoError
from mogao.params.base import PARAMS_FILE, format_choices, parse_yaml, validate_params
from mogao.params.project import Project
from mogao.storage.files import create_output_directory, read_text, write_file
from mogao.workspace.git import query_git
from mogao.workspace.installation import describe_installation, write_installation
from mogao.workspace.paths import WorkspacePaths
from mogao.workspace.template import TEMPLATE, list_template_files

PROFILES_DIRECTORY = Path(__file__).parent / "profiles"  # each file holds the settings that differ from the demo
MUSEUMS_FILE = Path(__file__).with_name("museums.yaml")  # the collections of every profile but the demo
YAML_LINE_WIDTH = 120


def create_workspace(
    directory: Path, profile: str = "demo", collections: Sequence[str] = (), settings: Sequence[str] = ()
) -> None:
    """Create a workspace in a new or empty `directory`, and a git repository if git is installed.

    `collections` have the form NAME=DIRECTORY_OR_IIIF_URL, and replace the profile's. `settings` are KEY=VALUE.
    """
    params = _load_profile(profile)
    if collections:
        params["collections"] = _parse_collections(collections)
    for setting in settings:
        dotted_key, value = _split_assignment(setting, "--set", "KEY=VALUE")
        _set_param(params, dotted_key, parse_yaml(value, f"--set {dotted_key}", "rt"))
    params_text = _format_params(params)
    validate_params(Project, parse_yaml(params_text, PARAMS_FILE))

    with create_output_directory(directory) as root:
        for name in list_template_files():
            write_file(root / name, (TEMPLATE / name).read_bytes())
        paths = WorkspacePaths(root)
        write_file(paths.params_file, params_text)
        write_installation(paths, describe_installation())
        query_git(root, "init", "--quiet")


def _load_profile(profile: str) -> Any:
    profiles = sorted(file.stem for file in PROFILES_DIRECTORY.glob("*.yaml"))
    if profile not in profiles:
        raise MogaoError(f"There is no profile {profile!r}. {format_choices(profile, profiles)}")
    params = _load_with_comments(TEMPLATE / PARAMS_FILE)
    overrides = _load_with_comments(PROFILES_DIRECTORY / f"{profile}.yaml") or {}
    for dotted_key, value in overrides.items():
        _set_param(params, dotted_key, value)
    if profile != "demo":
        params["collections"] = _load_with_comments(MUSEUMS_FILE)
    return params


def _load_with_comments(file: Path) -> Any:
    return parse_yaml(read_text(file), file.name, "rt")


def _format_params(params: Any) -> str:
    writer = YAML()
    writer.width = YAML_LINE_WIDTH
    writer.indent(sequence=4, offset=2)
    text = io.StringIO()
    writer.dump(params, text)
    return text.getvalue()


def _split_assignment(argument: str, option: str, expected_form: str) -> tuple[str, str]:
    name, _, value = map(str.strip, argument.partition("="))
    if not (name and value):
        raise MogaoError(f"{option} takes {expected_form}, not {argument!r}.")
    return name, value


def _parse_collections(arguments: Sequence[str]) -> dict[str, list[dict[str, str]]]:
    collections: dict[str, list[dict[str, str]]] = {}
    for argument in arguments:
        name, location = _split_assignment(argument, "--collection", "NAME=DIRECTORY_OR_IIIF_URL")
        collections.setdefault(name, []).append(_parse_source(location))
    return collections


def _parse_source(location: str) -> dict[str, str]:
    if "://" in location:
        return {"kind": "iiif", "url": location}
    directory = Path(location).expanduser().resolve()
    if not directory.is_dir():
        raise MogaoError(f"--collection: there is no directory {directory}.")
    return {"kind": "folder", "path": str(directory)}


def _set_param(params: Any, dotted_key: str, value: object) -> None:
    """Set a key such as "collections.murals.0.delay", and create the mappings that lead to it."""
    *parent_keys, last_key = dotted_key.split(".")
    node = params
    for key in parent_keys:
        subscript = _resolve_subscript(node, key, dotted_key)
        if isinstance(node, dict) and node.get(subscript) is None:
            node[subscript] = CommentedMap()
            node[subscript].fa.set_flow_style()  # on one line, like the entries beside it
        node = node[subscript]
    node[_resolve_subscript(node, last_key, dotted_key)] = value


def _resolve_subscript(node: object, key: str, dotted_key: str) -> str | int:
    if isinstance(node, dict):
        return key
    if isinstance(node, list) and key.isdecimal() and int(key) < len(node):
        return int(key)
    raise MogaoError(f"--set {dotted_key}: there is no {key!r} to set in {node!r}.")
