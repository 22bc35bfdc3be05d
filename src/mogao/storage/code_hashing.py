"""Finding the source files that a piece of code imports, without running it, and hashing what they do."""

import ast
import hashlib
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mogao.storage.files import write_file

PACKAGE = Path(__file__).resolve().parents[1]
ASSET_SUFFIXES = {".html", ".css", ".js"}  # such files count as part of the modules beside them
STATEMENT_FIELDS = ("body", "orelse", "finalbody", "handlers", "cases")
VERSION_LENGTH = 16  # hexadecimal digits

# Modules that decide where and how work runs, but not its result. Neither they nor their imports are hashed.
INFRASTRUCTURE = {
    PACKAGE / name
    for name in (
        "__init__.py",
        "errors.py",
        "execution/cluster.py",
        "execution/console.py",
        "execution/devices.py",
        "execution/memory.py",
        "execution/parallel.py",
        "execution/workers.py",
        "storage/code_hashing.py",
        "workspace/fingerprints.py",
        "workspace/paths.py",
        "workspace/stages/__init__.py",
        "workspace/weight_backups.py",
    )
}


class ImportedName(NamedTuple):
    """A module, or a name in a module, that an import statement refers to."""

    level: int  # the number of leading dots
    dotted_name: str


class _SourceFile(NamedTuple):
    sha256: str
    imported_names: list[ImportedName]


_parsed_sources: dict[str, _SourceFile] = {}  # by the hash of the file's text


def load_parse_cache(cache_directory: Path) -> None:
    """Load what `save_parse_cache` wrote. Parsing all of mogao takes most of a second, and every stage needs it."""
    with suppress(FileNotFoundError, ValueError):  # a damaged cache is replaced
        for key, (sha256, imported_names) in json.loads(_get_parse_cache_file(cache_directory).read_bytes()).items():
            _parsed_sources[key] = _SourceFile(sha256, [ImportedName(*name) for name in imported_names])


def save_parse_cache(cache_directory: Path) -> None:
    """Store the hashes and imports of the files that this process has parsed or loaded."""
    write_file(_get_parse_cache_file(cache_directory), json.dumps(_parsed_sources))


def is_package_file(file: Path) -> bool:
    """Return whether the resolved path `file` is mogao's. `Path.is_relative_to` is many times slower."""
    return file.parts[: len(PACKAGE.parts)] == PACKAGE.parts


def find_code_files(*entry_files: Path) -> set[Path]:
    """Return `entry_files` and all that they import, except infrastructure and third-party libraries."""
    pending = [file.resolve() for file in entry_files]
    visited = set()
    while pending:
        file = pending.pop()
        if file not in visited and file not in INFRASTRUCTURE:
            visited.add(file)
            pending += _find_direct_imports(file, file.stat().st_mtime_ns)
    return visited


def hash_code(*entry_files: Path) -> dict[str, str]:
    """Return the SHA-256 of each of `find_code_files`, by a name that is the same in every installation.

    Comments, docstrings and formatting do not change a Python file's hash.
    """
    hashes = {get_import_path(file): hash_source_file(file) for file in find_code_files(*entry_files)}
    return dict(sorted(hashes.items()))


def compute_code_version(*entry_files: str | Path) -> str:
    """Return one short hash of `hash_code`, for cache keys."""
    hashes = hash_code(*map(Path, entry_files))
    return hashlib.sha256(str(hashes).encode()).hexdigest()[:VERSION_LENGTH]


@cache
def hash_package_files() -> str:
    """Return one hash of the text of all of mogao's modules, infrastructure included."""
    files = sorted(file for file in PACKAGE.rglob("*.py") if not file.is_relative_to(PACKAGE / "template"))
    return hashlib.sha256("".join(map(hash_text_file, files)).encode()).hexdigest()


def hash_source_file(file: Path) -> str:
    """Return the SHA-256 of one file's code, without its comments, docstrings and formatting."""
    return _parse_source_file(file, file.stat().st_mtime_ns).sha256


def hash_text_file(file: Path) -> str:
    """Return the SHA-256 of a text file, whichever line endings git gave it."""
    return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def list_imported_names(file: Path) -> list[ImportedName]:
    """Return every name that `file` may import, inside functions too."""
    return _parse_source_file(file, file.stat().st_mtime_ns).imported_names


def get_import_path(file: Path) -> str:
    """Return the path of `file` from its top-level package, such as "mogao/seeds.py" or "damage.py"."""
    return "/".join(file.parts[len(_find_import_root(file).parts) :])


def _get_parse_cache_file(cache_directory: Path) -> Path:
    parser_version = f"{sys.implementation.cache_tag}-{hash_text_file(Path(__file__))[:VERSION_LENGTH]}"
    return cache_directory / f"code-{parser_version}.json"


def _find_import_root(file: Path) -> Path:
    if is_package_file(file):
        return PACKAGE.parent
    return next(directory for directory in file.parents if not (directory / "__init__.py").exists())


@cache
def _parse_source_file(file: Path, _modification_time: int) -> _SourceFile:
    text_hash = hash_text_file(file)
    if file.suffix != ".py":
        return _SourceFile(text_hash, [])
    if text_hash not in _parsed_sources:
        try:
            _parsed_sources[text_hash] = _analyze_tree(ast.parse(file.read_bytes()))
        except SyntaxError:  # the stage that runs this file reports it
            return _SourceFile(text_hash, [])
    return _parsed_sources[text_hash]


def _analyze_tree(tree: ast.Module) -> _SourceFile:
    imported_names = []
    for node in _walk_statements(tree):
        match node:
            case ast.Import():
                imported_names += [ImportedName(0, alias.name) for alias in node.names]
            case ast.ImportFrom():
                dotted_names = (f"{node.module or ''}.{alias.name}".strip(".") for alias in node.names)
                imported_names += [ImportedName(node.level, name) for name in dotted_names]
            case ast.Module() | ast.ClassDef() | ast.FunctionDef() | ast.AsyncFunctionDef():
                node.body = [statement for statement in node.body if not _is_placeholder(statement)]
    return _SourceFile(hashlib.sha256(ast.unparse(tree).encode()).hexdigest(), imported_names)


def _is_placeholder(statement: ast.stmt) -> bool:
    """Return whether `statement` is a docstring, `...` or `pass`, none of which has an effect."""
    is_constant = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_constant or isinstance(statement, ast.Pass)


def _walk_statements(node: ast.AST) -> Iterator[ast.AST]:
    """Yield `node` and its nested statements. `ast.walk` is much slower, as it also visits every expression."""
    yield node
    for field in STATEMENT_FIELDS:
        for child in getattr(node, field, []):
            yield from _walk_statements(child)


@cache
def _find_direct_imports(file: Path, _modification_time: int) -> set[Path]:
    imported_files = set()
    import_root = _find_import_root(file)
    for level, dotted_name in list_imported_names(file):
        components = tuple(dotted_name.split("."))
        if level:
            imported_files |= _find_module_files(file.parents[level - 1], components)
        elif components[0] == "mogao":
            imported_files |= _find_package_module_files(components)
        elif not is_package_file(file) and (import_root == file.parent or import_root / components[0] in file.parents):
            # A user's script may import its siblings, and a plugin its package.
            imported_files |= _find_module_files(import_root, components)
    if is_package_file(file):
        imported_files |= _list_assets(file.parent)
    return imported_files


def _find_module_files(directory: Path, components: tuple[str, ...]) -> set[Path]:
    """Return the files that importing the dotted name `components` from `directory` executes."""
    files = set()
    for component in components:
        directory /= component
        candidates = directory / "__init__.py", directory.with_name(f"{component}.py")
        files |= {path for path in candidates if path.is_file()}
    return files


@cache
def _find_package_module_files(components: tuple[str, ...]) -> set[Path]:
    """Do the same for a name in mogao, whose files do not come and go while it runs."""
    if len(components) == 1:
        return {PACKAGE / "__init__.py"}
    parent_directory = PACKAGE.parent.joinpath(*components[:-1])
    return _find_package_module_files(components[:-1]) | _find_module_files(parent_directory, components[-1:])


@cache
def _list_assets(directory: Path) -> set[Path]:
    return {path for path in directory.iterdir() if path.suffix in ASSET_SUFFIXES}
