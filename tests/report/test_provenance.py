from pathlib import Path

from helpers import SAMPLES

from mogao.params.runs import RunParams
from mogao.report.provenance import describe_run
from mogao.report.results import RunResults


def test_run_without_recorded_version_is_labelled_as_older():
    run = RunResults("stored", RunParams(model="loom"), SAMPLES / "run", Path(), [])
    assert describe_run("murals", run)["mogao"] == "before 0.3.0"
