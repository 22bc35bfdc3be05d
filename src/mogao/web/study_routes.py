"""The HTTP routes of the user study page.

No URL or response names a run. Only in a rating trial does the order of the images reveal which is the original.
"""

import secrets
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple

from fastapi import APIRouter, Response
from pydantic import BaseModel

from mogao.curation.votes import ORIGINAL, Rating, StudyDesign, Vote, add_vote, get_vote_key, get_votes_path
from mogao.errors import MogaoError
from mogao.evaluation.studies import Study, Trial
from mogao.execution.seeds import derive_seed
from mogao.storage.records import read_records, write_records

PARTICIPANT_CODE_BYTES = 5  # ten hexadecimal digits


class AnswerRequest(BaseModel):
    """A participant's answer: `look` and `texture` in a rating trial, and `image_index` in any other."""

    trial_id: str
    image_index: int | None = None  # of the chosen image, from the left
    look: Rating | None = None
    texture: Rating | None = None


class TrialSeries(NamedTuple):
    """The trials of one design in one study. The page lists each series as a study."""

    study: Study
    design: StudyDesign

    @property
    def trials(self) -> list[Trial]:
        """The series' trials, in the same order for all participants."""
        return self.study.trials[self.design]

    def find_trial(self, code: str, trial_id: str) -> Trial:
        """Return the trial that has the id `trial_id` for the participant `code`."""
        for trial in self.trials:
            if _derive_trial_id(code, trial) == trial_id:
                return trial
        raise MogaoError("These images have changed since they were shown. Reload the page.")


def create_study_router(curation_directory: Path, get_studies: Callable[[], list[Study]]) -> APIRouter:
    """Create the routes that register participants, serve trials and save votes. `code` identifies a participant."""
    router = APIRouter(prefix="/study")

    def read_answered_keys(code: str) -> set[str]:
        """Return the keys of the trials that the participant has answered. Raise MogaoError for an unknown code."""
        path = get_votes_path(curation_directory, code)
        if not path.exists():
            raise MogaoError(f"No participant has the code {code}.")
        return {get_vote_key(vote) for vote in read_records(path, Vote)}

    def get_series(series_id: str) -> TrialSeries:
        series_by_id = _index_series(get_studies())
        if series_id not in series_by_id:
            raise MogaoError("That study is no longer available. Reload the page.")
        return series_by_id[series_id]

    @router.post("/participants")
    def register_participant() -> dict[str, str]:
        get_studies()  # fail before creating a file if the runs have not been evaluated
        code = secrets.token_hex(PARTICIPANT_CODE_BYTES)
        write_records(get_votes_path(curation_directory, code), Vote, [])
        return {"code": code}

    @router.get("/{code}")
    def list_progress(code: str) -> list[dict[str, Any]]:
        answered_keys = read_answered_keys(code)
        studies = get_studies()
        entries = []
        for series_id, series in _index_series(studies).items():
            collection = series.study.collection
            tracks = [study.track for study in studies if study.collection == collection]
            answered_trials = [trial for trial in series.trials if trial.key in answered_keys]
            entries.append(
                {
                    "id": series_id,
                    "collection": collection,
                    "part": tracks.index(series.study.track) + 1,  # a number, so that the track is not revealed
                    "design": series.design,
                    "trial_count": len(series.trials),
                    "completed_count": len(answered_trials),
                }
            )
        return entries

    @router.get("/{code}/{series_id}")
    def get_next_trial(code: str, series_id: str) -> dict[str, Any]:
        """Return the participant's next trial. Its "id" is null if none is left."""
        answered_keys = read_answered_keys(code)
        series = get_series(series_id)
        remaining = {_derive_trial_id(code, trial): trial for trial in series.trials if trial.key not in answered_keys}
        trial_id = min(remaining, default=None)  # the ids are pseudorandom, so each participant has another order
        image_count = len(remaining[trial_id].shown) if trial_id else 0
        return {
            "id": trial_id,
            "design": series.design,
            "trial_count": len(series.trials),
            "completed_count": len(series.trials) - len(remaining),
            "image_urls": [f"/study/{code}/{series_id}/{trial_id}/{index}" for index in range(image_count)],
        }

    @router.get("/{code}/{series_id}/{trial_id}/{image_index}")
    def get_trial_image(code: str, series_id: str, trial_id: str, image_index: int) -> Response:
        series = get_series(series_id)
        trial = series.find_trial(code, trial_id)
        image_names = _order_images(code, trial)
        if not 0 <= image_index < len(image_names):
            return Response(status_code=HTTPStatus.NOT_FOUND)
        png = series.study.images[trial.sample][image_names[image_index]]
        return Response(png, media_type="image/png")

    @router.post("/{code}/{series_id}")
    def save_answer(code: str, series_id: str, answer: AnswerRequest) -> None:
        read_answered_keys(code)  # rejects an unknown code
        series = get_series(series_id)
        trial = series.find_trial(code, answer.trial_id)
        vote = _create_vote(series.study.collection, trial, _order_images(code, trial), answer)
        add_vote(curation_directory, code, vote)

    return router


def _derive_opaque_id(*values: str) -> str:
    return f"{derive_seed(*values):016x}"


def _derive_trial_id(code: str, trial: Trial) -> str:
    return _derive_opaque_id(code, trial.key)


def _index_series(studies: list[Study]) -> dict[str, TrialSeries]:
    """Return every series by an id that does not change when other series are added or removed."""
    series_by_id = {}
    for study in studies:
        for design in study.trials:
            series_by_id[_derive_opaque_id(study.collection, study.track, design)] = TrialSeries(study, design)
    return series_by_id


def _order_images(code: str, trial: Trial) -> list[str]:
    """Return the names of the trial's images from left to right. Each is a run's name or ORIGINAL.

    A rating trial shows the original first. Other trials are shuffled, with a seed that depends on the participant.
    """
    if trial.design == "ratings":
        return sorted(trial.shown, key=lambda name: name != ORIGINAL)
    return sorted(trial.shown, key=lambda name: derive_seed(code, trial.key, name))


def _create_vote(collection: str, trial: Trial, image_names: list[str], answer: AnswerRequest) -> Vote:
    """Validate `answer` against the trial's design. `image_names` is the order in which the images were shown."""
    answer_fields: dict[str, Any]
    if trial.design == "ratings":
        if answer.look is None or answer.texture is None:
            raise MogaoError(f"A rating needs look and texture; got look={answer.look}, texture={answer.texture}.")
        answer_fields = {"look": answer.look, "texture": answer.texture}
    else:
        if answer.image_index is None or not 0 <= answer.image_index < len(image_names):
            raise MogaoError(f"image_index must be from 0 to {len(image_names) - 1}; got {answer.image_index}.")
        answer_fields = {"chosen": image_names[answer.image_index]}
    image_hashes = {name: trial.shown[name] for name in image_names}
    return Vote(design=trial.design, collection=collection, sample=trial.sample, shown=image_hashes, **answer_fields)
