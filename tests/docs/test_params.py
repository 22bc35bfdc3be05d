"""The first column of each section's table lists exactly the keys that the section accepts."""

import re
from typing import get_args

import pytest
from helpers import CHECKOUT

from mogao.params.base import Section
from mogao.params.models import ModelCard
from mogao.params.project import Project
from mogao.params.results import DamagedParams
from mogao.params.runs import RunParams, TrainParams


def collect_keys(annotation):
    """Return the fields of each `Section` in a type, such as dict[str, list[A | B]], without those of subsections."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return set(annotation.model_fields)
    return {key for argument in get_args(annotation) for key in collect_keys(argument)}


KEYS_BY_SECTION = {name: collect_keys(field.annotation) for name, field in Project.model_fields.items()} | {
    "runs": collect_keys(RunParams) - collect_keys(TrainParams),  # `Project` validates a run only after merging it
    "evaluate.damaged": collect_keys(DamagedParams),
}


def read_documented_keys(page_name):
    """Return, for each heading that is a name in backticks, the names in the first column of the table below it."""
    page = (CHECKOUT / "docs" / page_name).read_text("utf-8")
    keys_by_section = {}
    for section, body in re.findall(r"^#+ `([\w.]+)`\n(.*?)(?=^#|\Z)", page, re.MULTILINE | re.DOTALL):
        first_cells = re.findall(r"^\|([^|]*)\|", body, re.MULTILINE)
        keys_by_section[section] = re.findall(r"`([^`]+)`", " ".join(first_cells))
    return keys_by_section


def test_page_has_exactly_the_sections_of_the_params():
    assert read_documented_keys("params.md").keys() == KEYS_BY_SECTION.keys()


@pytest.mark.parametrize("section", KEYS_BY_SECTION)
def test_table_lists_exactly_the_keys_of_its_section(section):
    assert KEYS_BY_SECTION[section]
    assert sorted(read_documented_keys("params.md")[section]) == sorted(KEYS_BY_SECTION[section])


def test_card_table_lists_exactly_the_keys_of_a_card():
    assert sorted(read_documented_keys("models.md")["CARD"]) == sorted(ModelCard.model_fields)
