"""What a checkpoint's name covers, and whether dvc.yaml declares what each stage reads."""

import ast
import re

import pytest
from helpers import CHECKOUT, SAMPLES
from ruamel.yaml import YAML

from mogao.params.lines import LineParams
from mogao.params.runs import RunParams
from mogao.workspace.fingerprints import STAGE_MODULES, compute_checkpoint_name
from mogao.workspace.paths import WorkspacePaths

STAGES = YAML(typ="safe").load(CHECKOUT / "dvc.yaml")["stages"]
MODEL_SCRIPT = 'CARD = {"losses": {"l1": 1.0}}\n'


def test_checkpoint_name_changes_with_params_data_and_code(tmp_path):
    paths, script = WorkspacePaths(tmp_path), tmp_path / "model.py"
    shard = paths.get_shards("murals") / "train-00000.parquet"
    shard.parent.mkdir(parents=True)
    (SAMPLES / "shards/train-00000.parquet").copy(shard)
    script.write_text(MODEL_SCRIPT)

    def compute_name(**settings):
        run = RunParams(model=f"{script}:Recipe", **settings)
        return compute_checkpoint_name(paths, "murals", run, LineParams(), {})

    variations = [{}, {"seed": 1}, {"steps": 5}, {"learning_rate": 0.1}, {"masks": {"cracks": 1}}]
    names = [compute_name(**settings) for settings in variations]
    script.write_text(f'"""A docstring."""\n{MODEL_SCRIPT}')
    assert compute_name(device="cpu") == names[0]
    script.write_text(MODEL_SCRIPT.replace("1.0", "2.0"))
    names.append(compute_name())
    shard.unlink()
    names.append(compute_name())
    assert len(set(names)) == len(names)


def list_used_paths(stage):
    """List the stage outputs that a stage's module gets from `WorkspacePaths`, with KEY for each name."""
    paths = []
    for node in ast.walk(ast.parse((STAGE_MODULES / f"{stage}.py").read_bytes())):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "paths":
            member = getattr(WorkspacePaths(), node.attr)
            paths.append(member(*["KEY"] * (member.__code__.co_argcount - 1)) if callable(member) else member)
    return [path for path in paths if path.parts[0] in {"data", "models"} and path != WorkspacePaths().raw_store]


@pytest.mark.parametrize("stage", [name for name in STAGES if name != "fingerprint"])
def test_stage_declares_every_path_that_it_uses(stage):
    definition = STAGES[stage].get("do", STAGES[stage])
    entries = [*definition["deps"], *definition["outs"], *definition.get("metrics", [])]
    declared_paths = [WorkspacePaths().root / re.sub(r"\$\{[\w.]+\}", "KEY", entry) for entry in entries]
    used_paths = list_used_paths(stage)
    assert used_paths
    for path in used_paths:  # a stage may declare only the files that it reads in a directory
        assert any(path.is_relative_to(declared) or declared.is_relative_to(path) for declared in declared_paths), path


def test_stage_scripts_import_one_name_from_mogao():
    for script in CHECKOUT.glob("stages/*.py"):
        assert re.findall(r"from mogao\S* import (.+)", script.read_text()) == ["run_stage"], script
