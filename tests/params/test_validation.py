import pytest
from helpers import CHECKOUT

from mogao.errors import MogaoError
from mogao.params.base import read_params
from mogao.params.project import Project
from mogao.workspace.create import create_workspace


@pytest.mark.parametrize("profile", ["demo", "cpu", "paper"])
def test_profile_is_valid_and_keeps_comments(tmp_path, profile):
    create_workspace(tmp_path / "w", profile, settings=["runs.stma.learning_rate=1e-4", "masks.tears.per_bin=5"])
    project = read_params(Project, workspace=tmp_path / "w")
    assert project.resolved_runs["stma"].learning_rate == 0.0001 and project.masks["tears"].per_bin == 5
    assert (project.train.steps * project.train.batch == 200_000) == (profile == "paper")
    assert "# tiles per image" in (tmp_path / "w/params.yaml").read_text()


def test_collection_option_replaces_profile_collections(tmp_path):
    create_workspace(tmp_path / "w", "cpu", [f"壁画={tmp_path}", "壁画=http://127.0.0.1/c.json?page=1"])
    [(name, (directory_source, iiif))] = read_params(Project, workspace=tmp_path / "w").collections.items()
    assert (name, directory_source.path, iiif.url) == ("壁画", tmp_path, "http://127.0.0.1/c.json?page=1")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("tiles.strid=128", "tiles: unknown key 'strid'. Did you mean 'stride'? Choose from: scale, stride, cap."),
        ("trian.steps=1", "unknown key 'trian'. Did you mean 'train'?"),
        ("tiles.scale=2", "tiles.scale: Input should be less than or equal to 1 (found 2)"),
        ("train.steps=true", "train.steps: Input should be a valid integer"),
        ("train.crop=100", "train.crop: Input should be 64, 128, 192 or 256"),
        ("split.test=10%", "split.test: give a fraction"),
        ("split.test=0.95", "add up to less than 1"),
        ("lines.extractor=sobel", "Choose from: canny, dexined, ink, strokes"),
        ("runs.stma.track=orcale", "runs.stma.track: Input should be 'blind' or 'oracle'"),
        ("runs.stma.step=3", "runs.stma: unknown key 'step'"),
        ("runs.stma.losses.histogramm=0", "stma has no loss 'histogramm'. Did you mean 'histogram'?"),
        ("runs.lamma={}", "runs.lamma: there is no model 'lamma'"),
        ("runs.telea.track=oracle", "telea takes no lines"),
        ("masks.crack={}", "masks.crack: there is no such mask type. Did you mean 'cracks'?"),
        ("masks.mine.function=gone.py:f", "needs the file gone.py"),
        ("masks.square.holes=black", "holes has no meaning"),
        ("train.masks={tear: 1}", "trains on unknown masks 'tear'"),
        ("collections.murals.0.kind=museum", "'folder', 'demo', 'iiif'"),
        ("collections.a;b=[{kind: demo, style: silk}]", "should match pattern"),
        ("schedules.train=daily", "schedules.train: 'daily' is not five cron fields"),
        ("train.steps.x=1", "--set train.steps.x"),
        ("train.steps", "--set takes KEY=VALUE"),
    ],
)
def test_invalid_setting_is_named_and_creates_no_files(tmp_path, setting, message):
    with pytest.raises(MogaoError) as error:
        create_workspace(tmp_path / "w", settings=[setting])
    assert message in str(error.value) and list(tmp_path.iterdir()) == []


def test_params_with_bom_and_crlf_load_and_syntax_errors_name_their_line(tmp_path):
    text = (CHECKOUT / "params.yaml").read_text()
    (tmp_path / "params.yaml").write_text(text.replace("square: {per_bin: 24}", "square:"), "utf-8-sig", newline="\r\n")
    assert read_params(Project, workspace=tmp_path).masks["square"].per_bin == 100
    for invalid_text in (text + "tiles: {}\n", text.replace("  cap", "\tcap")):
        (tmp_path / "params.yaml").write_text(invalid_text)
        with pytest.raises(MogaoError, match=r"params\.yaml, line \d+"):
            read_params(Project, workspace=tmp_path)
