"""The votes of user studies, in one file per participant under curation/votes/."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from filelock import FileLock
from pydantic import Field, model_validator

from mogao.errors import MogaoError
from mogao.storage.files import TEMP_PREFIX
from mogao.storage.records import Record, read_records, write_records

StudyDesign = Literal["ratings", "original", "best", "pairs"]
Rating = Annotated[int, Field(ge=1, le=5)]
ORIGINAL = "(original)"  # labels the undamaged image; it is not a valid run name
PARTICIPANT_PATTERN = re.compile(r"[0-9a-f]{10}")


class Vote(Record):
    """One participant's answer in one trial."""

    FORMAT = "votes"
    design: StudyDesign
    collection: str
    sample: str
    shown: dict[str, str]  # the SHA-256 of the pixels by run name or ORIGINAL, in display order
    chosen: str | None = None  # a key of `shown`, in every design but "ratings"
    look: Rating | None = None
    texture: Rating | None = None

    @model_validator(mode="after")
    def _check_answer(self) -> Self:
        if self.design == "ratings":
            if self.look is None or self.texture is None:
                raise ValueError(f"a rating requires look and texture, but got {self.look} and {self.texture}")
        elif self.chosen not in self.shown:
            raise ValueError(f"chosen={self.chosen!r} is not one of the images shown")
        return self


def build_trial_key(design: StudyDesign, collection: str, sample: str, shown: dict[str, str]) -> str:
    """Return a key that is equal for trials with the same images, whatever their display order."""
    return repr((design, collection, sample, sorted(shown.items())))


def get_vote_key(vote: Vote) -> str:
    """Return the key of the trial that `vote` answers."""
    return build_trial_key(vote.design, vote.collection, vote.sample, vote.shown)


def get_votes_directory(curation_directory: Path) -> Path:
    """Return the directory of the participants' files, which may not exist."""
    return curation_directory / "votes"


def get_votes_path(curation_directory: Path, participant: str) -> Path:
    """Return the path of a participant's file. Raise `MogaoError` if `participant` is not a valid code."""
    if not PARTICIPANT_PATTERN.fullmatch(participant):
        raise MogaoError(f"Invalid participant code {participant!r}: expected 10 lowercase hexadecimal digits.")
    return get_votes_directory(curation_directory) / f"{participant}.jsonl"


def read_votes(curation_directory: Path) -> dict[str, list[Vote]]:
    """Return all votes by participant code."""
    paths = sorted(get_votes_directory(curation_directory).glob("[!.]*.jsonl"))
    return {path.stem: read_records(path, Vote) for path in paths}


def add_vote(curation_directory: Path, participant: str, vote: Vote) -> None:
    """Append `vote`, unless the participant has already answered that trial, as from a second browser tab."""
    path = get_votes_path(curation_directory, participant)
    with FileLock(path.with_name(f"{TEMP_PREFIX}lock")):
        votes = read_records(path, Vote)
        if get_vote_key(vote) not in map(get_vote_key, votes):
            write_records(path, Vote, [*votes, vote])
