from helpers import run_mogao


def test_commands_report_errors_without_traceback(tmp_path):
    (tmp_path / "thesis.txt").touch()
    for command in ("run", "status", "upgrade"):
        assert "not a workspace" in run_mogao(command, cwd=tmp_path, fails=True)
    assert "not an empty directory" in run_mogao("init", tmp_path, fails=True)
    assert "Choose from: cpu, demo, paper" in run_mogao("init", tmp_path / "lab", "--profile", "gpu", fails=True)
    run_mogao("init", tmp_path / "lab")
    assert "Did you mean 'shards'?" in run_mogao("run", "shard", cwd=tmp_path / "lab/stages", fails=True)
    assert "murals-stam" in run_mogao("status", "train@murals-stam", cwd=tmp_path / "lab", fails=True)
