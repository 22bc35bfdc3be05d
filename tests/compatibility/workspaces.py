"""Workspaces that are made by `mogao init` and driven through the released stage names."""

import os
import runpy
import shlex
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from unittest import mock

from ruamel.yaml import YAML


def create_workspace(directory):
    subprocess.run([Path(sys.executable).with_name("mogao"), "init", directory], check=True)
    return directory


def set_params(workspace, **sections):
    """Replace whole sections of params.yaml."""
    yaml = YAML(typ="safe")
    yaml.dump(yaml.load(workspace / "params.yaml") | sections, workspace / "params.yaml")


def run_stage(workspace, stage, key="", run=""):
    """Run the stage's command from dvc.yaml in this process, which saves the start-up time of DVC and of torch.

    `key` is the collection or the mask type.
    """
    definition = YAML(typ="safe").load(workspace / "dvc.yaml")["stages"][stage]
    command = definition.get("do", definition)["cmd"]
    for variable, value in {"key": key, "item.collection": key, "item.run": run}.items():
        command = command.replace("${" + variable + "}", value)
    arguments = shlex.split(command)[1:]
    with chdir(workspace), mock.patch.object(sys, "argv", arguments), mock.patch.dict(os.environ, MOGAO_WORKERS="1"):
        runpy.run_path(arguments[0], run_name="__main__")
