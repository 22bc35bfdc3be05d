"""The pipeline's stages, one module each. A module loads its typed params, resolves its paths and does the work."""

import importlib
import inspect

from mogao.errors import MogaoError
from mogao.execution.console import run_program
from mogao.storage.code_hashing import load_parse_cache
from mogao.workspace.paths import WorkspacePaths


def run_stage(stage: str, *arguments: str) -> None:
    """Run one stage in the workspace that is the working directory. The scripts in stages/ call only this function.

    `arguments` are the stage's collection, mask type or run, as in dvc.yaml. An error that the user can fix is printed
    without a traceback, and exits the process with status 1.
    """
    run_program(_call_stage, stage, *arguments)


def _call_stage(stage: str, *arguments: str) -> None:
    main = importlib.import_module(f"{__name__}.{stage}").main  # a stage imports only the libraries that it needs
    _paths, *parameters = inspect.signature(main).parameters
    if len(arguments) != len(parameters):
        raise MogaoError(" ".join([f"Usage: python stages/{stage}.py", *map(str.upper, parameters)]))
    paths = WorkspacePaths()
    load_parse_cache(paths.cache)
    main(paths, *arguments)
