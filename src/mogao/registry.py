"""Mask types, line extractors, spiders, baselines and models, found by name.

A name is a built-in module (`fold-wear` is `fold_wear.py`), another package's entry point, or `FILE.py:NAME`. Listing
and locating import nothing, so that validating params is quick and needs no torch.
"""

import ast
import importlib
import importlib.metadata
import importlib.util
import runpy
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from mogao.errors import MogaoError
from mogao.storage.code_hashing import PACKAGE


@dataclass(frozen=True)
class Registry:
    """One kind of pluggable component."""

    kind: str  # for messages
    package: str  # that holds the built-in modules
    attribute: str  # that each built-in module defines
    entry_point_group: str | None = None  # None if users cannot add components of this kind

    def list_names(self) -> list[str]:
        """Return the names of the built-in and installed components, sorted."""
        return sorted(self._find_builtin_files() | self._find_entry_points())

    def is_script(self, name: str) -> bool:
        """Return whether `name` has the form FILE.py:NAME."""
        return bool(self.entry_point_group) and ".py:" in name

    def get_file(self, name: str) -> Path:
        """Return the source file that defines the component, or raise `MogaoError`."""
        if builtin_file := self._find_builtin_files().get(name):
            return builtin_file
        if self.is_script(name):
            script = Path(name.rpartition(":")[0])
            if not script.is_file():
                raise MogaoError(f"The {self.kind} {name!r} needs the file {script}, which does not exist.")
            return script
        if entry_point := self._find_entry_points().get(name):
            spec = importlib.util.find_spec(entry_point.module)
            if spec and spec.origin:
                return Path(spec.origin)
        choices = ", ".join(self.list_names())
        if self.entry_point_group:
            choices += ", or FILE.py:FUNCTION"
        raise MogaoError(f"There is no {self.kind} {name!r}. Choose from: {choices}.")

    def load(self, name: str) -> Any:
        """Import the component, and return its function or class."""
        file = self.get_file(name)
        if name in self._find_builtin_files():
            return getattr(importlib.import_module(f"{self.package}.{file.stem}"), self.attribute)
        if self.is_script(name):
            return _load_from_script(file, name.rpartition(":")[2])
        return self._find_entry_points()[name].load()

    def read_constant(self, name: str, constant: str) -> Any:
        """Return the literal that the component's file assigns to `constant`, or None. The file is not executed."""
        file = self.get_file(name)
        try:
            for statement in ast.parse(file.read_bytes()).body:
                if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == constant:
                    return ast.literal_eval(statement.value)
        except SyntaxError as error:
            raise MogaoError(f"{file}, line {error.lineno}: {error.msg}") from None
        except ValueError:
            raise MogaoError(f"{file}: {constant} must be a literal, as it is read without running the file.") from None
        return None

    def _find_builtin_files(self) -> dict[str, Path]:
        directory = PACKAGE.parent.joinpath(*self.package.split("."))
        return {file.stem.replace("_", "-"): file for file in sorted(directory.glob("[a-z]*.py"))}

    def _find_entry_points(self) -> dict[str, importlib.metadata.EntryPoint]:
        if not self.entry_point_group:
            return {}
        entry_points = _read_entry_points(tuple(sys.path)).select(group=self.entry_point_group)
        return {entry_point.name: entry_point for entry_point in entry_points}


@cache
def _read_entry_points(_search_path: tuple[str, ...]) -> importlib.metadata.EntryPoints:
    """Read the metadata of every installed package once for each `sys.path`."""
    return importlib.metadata.entry_points()


def _load_from_script(script: Path, attribute: str) -> Any:
    sys.path.insert(0, str(script.resolve().parent))  # like any script, it can import its siblings
    try:
        namespace = runpy.run_path(str(script))
    finally:
        sys.path.pop(0)
    if not callable(namespace.get(attribute)):
        raise MogaoError(f"{script} has no function or class {attribute!r}.")
    return namespace[attribute]


MASK_TYPES = Registry("mask type", "mogao.masks.types", "draw", entry_point_group="mogao.masks")
EXTRACTORS = Registry("line extractor", "mogao.lines.extractors", "extract", entry_point_group="mogao.lines")
BASELINES = Registry("baseline", "mogao.baselines", "fill_holes")
SPIDERS = Registry("source", "mogao.sources.spiders", "Spider")
MODELS = Registry("model", "mogao.networks.models", "Recipe", entry_point_group="mogao.models")
