"""The walkthroughs' commands succeed, and print what the pages show.

A `console` block holds commands after "$ ", each followed by its output, in which a line of "..." stands for any number
of lines. A block with title="PATH" is written to that file. Decimal numbers are compared with a tolerance.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import CHECKOUT

WALKTHROUGHS = CHECKOUT / "docs/walkthroughs"
CODE_BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
DECIMAL = re.compile(r"\d+\.\d+")
PROGRESS_BAR = re.compile(r"\[\d+:\d\d[<,].*\]")  # a bar appears only if the machine is slow enough
ELLIPSIS = "..."
SCORE_TOLERANCE = 0.02  # relative; processors round differently
COMMAND_TIMEOUT = 600  # seconds


def split_lines(output):
    """Return the non-empty lines without progress bars, with each run of whitespace as one space."""
    return [" ".join(line.split()) for line in output.splitlines() if line.strip() and not PROGRESS_BAR.search(line)]


def match_line(expected, actual):
    if DECIMAL.split(expected) != DECIMAL.split(actual):
        return False
    expected_numbers = [float(number) for number in DECIMAL.findall(expected)]
    actual_numbers = [float(number) for number in DECIMAL.findall(actual)]
    return actual_numbers == pytest.approx(expected_numbers, rel=SCORE_TOLERANCE)


def match_lines(expected, actual):
    if not expected:
        return not actual
    if expected[0] == ELLIPSIS:
        return any(match_lines(expected[1:], actual[start:]) for start in range(len(actual) + 1))
    return bool(actual) and match_line(expected[0], actual[0]) and match_lines(expected[1:], actual[1:])


def run_shell(command, directory):
    """Run `command` as in an activated environment, and return its standard output and error."""
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "LC_COLLATE": "C",  # the order of `ls`
        "PYTHONUNBUFFERED": "1",  # keeps both streams in the order that a terminal shows
    }
    result = subprocess.run(
        command,
        shell=True,
        cwd=directory,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=COMMAND_TIMEOUT,
        check=False,
    )
    assert result.returncode == 0, f"$ {command}\n{result.stdout}"
    return result.stdout


def run_walkthrough(name, root):
    """Follow a page in the directory `root`. Return each command with its expected and its actual output."""
    directory = root
    transcript = []
    for language, file_name, content in CODE_BLOCK.findall((WALKTHROUGHS / name).read_text("utf-8")):
        if file_name:
            (directory / file_name).write_text(content, "utf-8")
            continue
        assert language == "console", f"{name} has a block that is neither run nor saved:\n{content}"
        for command, expected in COMMAND.findall(content):
            if command.startswith("cd "):
                directory /= command.removeprefix("cd ")
                continue
            transcript.append((command, expected, run_shell(command, directory)))
    return transcript


def check_transcript(transcript):
    assert transcript
    mismatches = [
        f"$ {command}\nThe page shows:\n{expected}\nThe command printed:\n{actual}"
        for command, expected, actual in transcript
        if not match_lines(split_lines(expected), split_lines(actual))
    ]
    assert not mismatches, "\n".join(mismatches)


@pytest.fixture(scope="module")
def dataset_walkthrough(tmp_path_factory):
    """The directory and the transcript of the first walkthrough, from which the second continues."""
    root = tmp_path_factory.mktemp("walkthrough")
    return root, run_walkthrough("dataset.md", root)


def test_dataset_walkthrough(dataset_walkthrough):
    _root, transcript = dataset_walkthrough
    check_transcript(transcript)


def test_model_walkthrough(dataset_walkthrough, tmp_path):
    root, _transcript = dataset_walkthrough
    shutil.copytree(root / "lab", tmp_path / "lab")
    check_transcript(run_walkthrough("model.md", tmp_path))


def test_restore_walkthrough(tmp_path):
    check_transcript(run_walkthrough("restore.md", tmp_path))


@pytest.mark.parametrize(
    ("expected", "is_match"),
    [
        ("start\nPSNR 20.1 of 12\nend", True),
        ("...\nPSNR 20.0 of 12\n...", True),
        ("start\nPSNR 21.0 of 12\nend", False),
        ("start\nPSNR 20.0 of 13\nend", False),
        ("start\nend", False),
        ("...\nend\n...\nstart\n...", False),
        ("", False),
    ],
)
def test_output_comparison(expected, is_match):
    assert match_lines(split_lines(expected), ["start", "PSNR 20.0 of 12", "end"]) == is_match
