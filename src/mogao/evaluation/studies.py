"""User studies: building trials from the evaluation's example images, and aggregating the votes."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path

import numpy as np

from mogao.curation.votes import ORIGINAL, StudyDesign, Vote, build_trial_key, get_vote_key
from mogao.evaluation.results import EXAMPLES_FILE, ExampleKind
from mogao.evaluation.statistics import Estimate, estimate_mean
from mogao.images.codec import decode_pixels
from mogao.params.project import Project
from mogao.params.runs import Track
from mogao.storage.tables import read_rows


@dataclass(frozen=True)
class Trial:
    """One question to a participant, about one sample."""

    design: StudyDesign
    sample: str
    shown: dict[str, str]  # the SHA-256 of each image's pixels, by run name or `ORIGINAL`, as in `Vote`
    key: str  # equal to the key of any vote on this trial


@dataclass
class Study:
    """A comparison of one collection's runs on one track."""

    collection: str
    track: Track
    run_directories: dict[str, Path]  # by run name: its evaluation results for the study's mask type

    @cached_property
    def images(self) -> dict[str, dict[str, bytes]]:
        """PNG files by sample name, then by run name or `ORIGINAL`, for the samples that every run has."""
        images: dict[str, dict[str, bytes]] = defaultdict(dict)
        for run_name, directory in self.run_directories.items():
            for row in read_rows(directory / EXAMPLES_FILE, ["kind", "sample", "original", "restored"]):
                if row["kind"] == ExampleKind.SAMPLED:
                    images[row["sample"]] |= {ORIGINAL: row["original"], run_name: row["restored"]}
        return {sample: files for sample, files in images.items() if len(files) > len(self.run_directories)}

    @cached_property
    def trials(self) -> dict[StudyDesign, list[Trial]]:
        """Every trial, by design. The designs that compare runs are omitted if there is only one run."""
        trials: dict[StudyDesign, list[Trial]] = defaultdict(list)
        for sample, files in self.images.items():
            hashes = {name: hashlib.sha256(decode_pixels(file).tobytes()).hexdigest() for name, file in files.items()}
            for design, names in self._iter_comparisons():
                shown = {name: hashes[name] for name in names}
                key = build_trial_key(design, self.collection, sample, shown)
                trials[design].append(Trial(design, sample, shown, key))
        return dict(trials)

    def select_current_votes(self, votes: dict[str, list[Vote]]) -> list[tuple[str, Vote]]:
        """Return (participant, vote) for each participant's first vote on each trial whose images are unchanged."""
        if not votes:  # avoids decoding the images
            return []
        current_keys = {trial.key for trials in self.trials.values() for trial in trials}
        first_votes = {}
        for participant, participant_votes in votes.items():
            for vote in reversed(participant_votes):  # so that an earlier vote overwrites a later one
                first_votes[participant, get_vote_key(vote)] = vote
        return [(participant, vote) for (participant, key), vote in first_votes.items() if key in current_keys]

    def _iter_comparisons(self) -> Iterator[tuple[StudyDesign, tuple[str, ...]]]:
        """Yield each design with the names of the images that one of its trials shows."""
        for run_name in self.run_directories:
            yield "ratings", (ORIGINAL, run_name)
            yield "original", (ORIGINAL, run_name)
        if len(self.run_directories) > 1:
            yield "best", tuple(self.run_directories)
        for pair in combinations(self.run_directories, 2):
            yield "pairs", pair


def list_studies(project: Project, evaluations_directory: Path) -> list[Study]:
    """Return a study for each collection and track that has a run scored with the studies' mask type."""
    mask_type = project.studies.masks or project.main_mask_type
    studies: dict[tuple[str, Track], Study] = {}
    for collection in project.collections:
        for run_name in project.studies.runs or project.runs:
            if mask_type not in project.list_scored_masks(collection, run_name):
                continue
            track = project.resolved_runs[run_name].track
            study = studies.setdefault((collection, track), Study(collection, track, {}))
            study.run_directories[run_name] = evaluations_directory / collection / run_name / mask_type
    return list(studies.values())


def summarize_votes(
    votes: list[tuple[str, Vote]], design: StudyDesign, run_name: str, answer: str = "chosen"
) -> tuple[Estimate | None, int]:
    """Return the estimate of a run's mean answer, with each participant as a group, and the number of votes.

    Args:
        votes: (participant, vote) pairs. Only the votes on trials that showed the run count.
        design: The design whose votes count.
        run_name: The run to summarize.
        answer: "look" or "texture" for the mean rating, or "chosen" for the percentage of votes that chose the run.
    """
    participants = []
    values = []
    for participant, vote in votes:
        if vote.design != design or run_name not in vote.shown:
            continue
        participants.append(participant)
        if answer == "chosen":
            values.append(100 if vote.chosen == run_name else 0)
        else:
            values.append(getattr(vote, answer))
    return estimate_mean(np.array([values], float), np.array(participants)), len(values)
