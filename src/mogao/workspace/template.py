"""The files that `mogao init` copies into a workspace, and that `mogao upgrade` replaces."""

from pathlib import Path

from mogao.storage.code_hashing import PACKAGE, hash_text_file

IS_CHECKOUT = not (PACKAGE / "template").is_dir()  # a wheel carries the template; an editable install has the checkout
TEMPLATE = PACKAGE.parents[1] if IS_CHECKOUT else PACKAGE / "template"
TEMPLATE_FILES = ("dvc.yaml", ".dvc/config", ".dvc/.gitignore", ".dvcignore", ".gitignore")
TEMPLATE_DIRECTORIES = ("stages", "flows")


def list_template_files() -> list[str]:
    """Return the template's files, as paths relative to a workspace. params.yaml is not one: it is the user's."""
    files: list[Path] = [file for name in TEMPLATE_DIRECTORIES for file in (TEMPLATE / name).glob("[!.]*.*")]
    return [*TEMPLATE_FILES, *sorted(file.relative_to(TEMPLATE).as_posix() for file in files)]


def hash_template_files() -> dict[str, str]:
    """Return the SHA-256 of each file of the installed template."""
    return {name: hash_text_file(TEMPLATE / name) for name in list_template_files()}
