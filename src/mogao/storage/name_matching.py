"""Finding the file that a name refers to, ignoring case, Unicode form, spacing and the extension."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from mogao.errors import MogaoError
from mogao.execution.console import format_list
from mogao.storage.directories import get_relative_name


class NameIndex:
    """An index of relative paths, searchable by path or file name, with or without the extension."""

    def __init__(self, names: list[str]) -> None:
        self._exact_names = set(names)
        self._names_by_key: dict[str, list[str]] = defaultdict(list)
        for name in names:
            normalized = _normalize_name(name)
            for key in {normalized.name, normalized.stem}:
                self._names_by_key[key].append(name)

    def find_matches(self, query: str, directory: str = "") -> list[str]:
        """Return the best matches below `directory`. Several matches mean that `query` is ambiguous."""
        exact_name = PurePosixPath(directory, query).as_posix()
        if exact_name in self._exact_names:
            return [exact_name]

        query_path, root = _normalize_name(query), _normalize_name(directory)
        parents = {name: _normalize_name(name).parent for name in self._names_by_key.get(query_path.name, [])}
        parents = {name: parent for name, parent in parents.items() if parent.is_relative_to(root)}
        if in_same_directory := [name for name, parent in parents.items() if parent == root / query_path.parent]:
            return in_same_directory
        suffix = query_path.parent.parts
        return [name for name, parent in parents.items() if not suffix or parent.parts[-len(suffix) :] == suffix]


@dataclass(frozen=True)
class StemMatches:
    """The result of `find_stem_matches`. Each name is in exactly one of the three fields."""

    files: dict[str, Path]
    missing: list[str]
    ambiguous: dict[str, list[str]]  # the candidates: several, or one that another name matches too

    @property
    def problems(self) -> dict[str, str]:
        """Why each remaining name has no file."""
        ambiguous = {name: f"ambiguous match: {', '.join(matches)}" for name, matches in self.ambiguous.items()}
        return dict.fromkeys(self.missing, "no file has this name") | ambiguous


def find_stem_matches(names: Sequence[str], files: Sequence[Path], directory: Path) -> StemMatches:
    """Match each name, a stem with or without subdirectories, to one of `files` in `directory`."""
    files_by_name = {get_relative_name(file, directory): file for file in files}
    index = NameIndex(list(files_by_name))
    stem_counts = Counter(PurePosixPath(name).name for name in set(names))
    candidates = {}
    for name in names:
        stem = PurePosixPath(name).name
        candidates[name] = index.find_matches(name)
        if not candidates[name] and stem_counts[stem] == 1:  # otherwise cave2/a could take the file of cave1/a
            candidates[name] = index.find_matches(stem)
    claim_counts = Counter(match for matches in candidates.values() for match in matches)

    result = StemMatches({}, [], {})
    for name, matches in candidates.items():
        if not matches:
            result.missing.append(name)
        elif len(matches) > 1 or claim_counts[matches[0]] > 1:
            result.ambiguous[name] = matches
        else:
            result.files[name] = files_by_name[matches[0]]
    return result


def match_by_stem(names: Sequence[str], files: Sequence[Path], directory: Path) -> dict[str, Path]:
    """Return the file for each name, as `find_stem_matches` does. Raise `MogaoError` unless every name has one."""
    matches = find_stem_matches(names, files, directory)
    if matches.missing:
        counts = f"{len(matches.missing)} of {len(set(names))}"
        raise MogaoError(f"{directory} has no file for {counts}:{format_list(matches.missing)}")
    if matches.ambiguous:
        lines = [f"{name}: {', '.join(candidates)}" for name, candidates in matches.ambiguous.items()]
        raise MogaoError(f"In {directory}, it is not clear which file belongs to which image:{format_list(lines)}")
    return matches.files


def _normalize_name(name: str) -> PurePosixPath:
    single_spaced = " ".join(name.split())
    return PurePosixPath(unicodedata.normalize("NFC", single_spaced).replace("\\", "/").casefold())
