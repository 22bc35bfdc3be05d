"""The tables of a user study's results."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from mogao.curation.votes import StudyDesign, Vote
from mogao.evaluation.studies import Study, summarize_votes
from mogao.report.items import Cell, Label, Number, Placeholder, ReportItem, Table

type ParticipantVote = tuple[str, Vote]  # a participant's code and one of their votes


class VoteColumn(NamedTuple):
    """A column that averages one field of the votes of one study design."""

    heading: str
    design: StudyDesign
    vote_field: str


class VoteTableSpec(NamedTuple):
    """The definition of a table of votes."""

    name: str
    title: str
    decimals: int
    columns: list[VoteColumn]


VOTE_TABLES = (
    VoteTableSpec(
        name="ratings",
        title="Ratings from 1 to 5",
        decimals=2,
        columns=[VoteColumn("Overall look ↑", "ratings", "look"), VoteColumn("Texture ↑", "ratings", "texture")],
    ),
    VoteTableSpec(
        name="preferences",
        title="Preference rates",
        decimals=1,
        columns=[
            VoteColumn("PRa %, against the original", "original", "chosen"),
            VoteColumn("PRb %, best of all", "best", "chosen"),
            VoteColumn("PRc %, in pairs", "pairs", "chosen"),
        ],
    ),
)


def build_study_tables(
    study: Study, votes_by_participant: dict[str, list[Vote]], run_labels: dict[str, Label]
) -> Iterator[ReportItem]:
    """Yield the tables of ratings and of preference rates, or a placeholder for each one that has no votes.

    Votes on images that have since changed are excluded, and the notes give their number.
    """
    current_votes = study.select_current_votes(votes_by_participant)
    stale_count = _count_study_votes(study, votes_by_participant) - len(current_votes)
    stale_note = f" {stale_count} votes were on other images and are not counted." if stale_count > 0 else ""
    for spec in VOTE_TABLES:
        designs = {column.design for column in spec.columns}
        votes = [(participant, vote) for participant, vote in current_votes if vote.design in designs]
        if not votes:
            yield Placeholder(spec.name, spec.title, f"There are no votes yet. `mogao web` runs the study.{stale_note}")
            continue
        rows: list[list[Cell]] = [
            [run_labels[run_name], *_summarize_run(spec, votes, run_name)] for run_name in study.run_directories
        ]
        participant_count = len({participant for participant, _ in votes})
        note = (
            f"{len(votes):,} votes by {participant_count} participants. "
            f"The confidence intervals are over participants.{stale_note}"
        )
        headings = ["Run", *(column.heading for column in spec.columns), "Votes"]
        yield Table(spec.name, spec.title, note, headings, rows)


def _count_study_votes(study: Study, votes_by_participant: dict[str, list[Vote]]) -> int:
    """Count the votes on any of the study's runs, whether or not their images have changed since."""
    all_votes = chain.from_iterable(votes_by_participant.values())
    collection_votes = [vote for vote in all_votes if vote.collection == study.collection]
    return len([vote for vote in collection_votes if vote.shown.keys() & study.run_directories])


def _summarize_run(spec: VoteTableSpec, votes: list[ParticipantVote], run_name: str) -> list[Number]:
    """Return the run's estimate for each column of `spec`, followed by the number of votes that showed the run."""
    numbers = []
    for column in spec.columns:
        estimate, _ = summarize_votes(votes, column.design, run_name, column.vote_field)
        if estimate is None:
            numbers.append(Number(None, spec.decimals))
        else:
            numbers.append(Number(estimate.mean, spec.decimals, estimate.margin))
    run_votes = [vote for _, vote in votes if run_name in vote.shown]
    return [*numbers, Number(len(run_votes))]
