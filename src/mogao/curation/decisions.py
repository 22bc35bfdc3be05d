"""Screening decisions in curation/decisions.txt: one per line, where a later line overrides an earlier one."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from mogao.errors import MogaoError
from mogao.storage.files import TEMP_PREFIX, read_text, write_file
from mogao.storage.records import check_version

FORMAT_VERSION = 1
HEADER = f"# mogao-decisions {FORMAT_VERSION}\n# accept ID | reject ID | join ID ID | part ID ID | reset ID [ID]\n"
HEADER_PATTERN = re.compile(r"# mogao-decisions (\d{1,9})")
ID_COUNTS_BY_VERB = {"accept": {1}, "reject": {1}, "join": {2}, "part": {2}, "reset": {1, 2}}
SHORT_ID_LENGTH = 16  # hexadecimal digits
# A short image id, followed by the rest of the SHA-256 or by a tile's position and scale.
ID_PATTERN = re.compile(r"(?P<image>[0-9a-f]{16})(?:[0-9a-f]{0,48}|(?P<tile>-\d+-\d+(?:-s\d+)?))")


def shorten_image_id(picture_id: str) -> str:
    """Return the prefix of an image's SHA-256 by which decisions and tile ids refer to it."""
    return picture_id[:SHORT_ID_LENGTH]


@dataclass
class Decisions:
    """The effective decisions.

    Attributes:
        verdicts: The last verb (accept, reject or reset) for each short image id or tile id.
        relations: The last verb (join, part or reset) for each pair of short image ids.
    """

    verdicts: dict[str, str] = field(default_factory=dict)
    relations: dict[frozenset[str], str] = field(default_factory=dict)

    def apply_line(self, line: str) -> None:
        """Apply one decision, such as "reject ID". Raise `MogaoError` if the line is invalid."""
        verb, *arguments = line.lower().split()
        if verb not in ID_COUNTS_BY_VERB:
            raise MogaoError(f"Unknown decision {verb!r}. Choose from: {', '.join(ID_COUNTS_BY_VERB)}.")
        ids = _parse_ids(arguments)
        if len(ids) not in ID_COUNTS_BY_VERB[verb]:
            expected = "one image id or tile id" if 1 in ID_COUNTS_BY_VERB[verb] else "two different image ids"
            raise MogaoError(
                f"{verb} requires {expected}, but got {' '.join(arguments)!r}. "
                f"The first {SHORT_ID_LENGTH} characters of an image id are enough."
            )
        if len(ids) == 2:
            self.relations[frozenset(ids)] = verb
        else:
            self.verdicts[ids[0]] = verb

    def is_separated(self, first_id: str, second_id: str) -> bool:
        """Return whether a `part` decision declares the two images unrelated."""
        pair = frozenset((shorten_image_id(first_id), shorten_image_id(second_id)))
        return self.relations.get(pair) == "part"


def _parse_ids(arguments: list[str]) -> list[str]:
    """Return the short ids, or an empty list if one is malformed or repeated, or if a pair includes a tile."""
    ids = []
    for argument in arguments:
        match = ID_PATTERN.fullmatch(argument)
        if match is None or (match["tile"] and len(arguments) > 1):
            return []
        ids.append(match["image"] + (match["tile"] or ""))
    return ids if len(set(ids)) == len(ids) else []


def get_decisions_path(curation_directory: Path) -> Path:
    """Return the path of the decisions file, which may not exist."""
    return curation_directory / "decisions.txt"


def read_decisions(curation_directory: Path) -> Decisions:
    """Apply the lines of the decisions file in order. A missing file means no decisions."""
    path = get_decisions_path(curation_directory)
    decisions = Decisions()
    if not path.exists():
        return decisions
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        if header := HEADER_PATTERN.match(line):
            check_version(path, int(header[1]), FORMAT_VERSION)
        decision = line.partition("#")[0].strip()
        if not decision:
            continue
        try:
            decisions.apply_line(decision)
        except MogaoError as error:
            raise MogaoError(f"{path}, line {line_number}: {error}") from None
    return decisions


def add_decisions(curation_directory: Path, lines: list[str], note: str) -> None:
    """Validate `lines` and append them, each with `note` as a comment. Concurrent calls are safe."""
    for line in lines:
        Decisions().apply_line(line)
    comment = " ".join(note.split())  # a line break in the note would start a new decision
    new_lines = [f"{line}  # {comment}" for line in lines]
    path = get_decisions_path(curation_directory)
    curation_directory.mkdir(exist_ok=True)
    with FileLock(curation_directory / f"{TEMP_PREFIX}lock"):
        existing_text = read_text(path) if path.exists() else HEADER
        write_file(path, "\n".join([*existing_text.splitlines(), *new_lines]) + "\n")
