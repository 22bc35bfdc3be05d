"""A user's directory as a source. Its images are copied to the raw store, and it is never modified."""

from functools import partial
from pathlib import Path, PurePosixPath

from mogao.errors import MogaoError
from mogao.execution.parallel import parallel_map
from mogao.images.formats import UnreadableImageError, is_image_file
from mogao.params.sources import DirectorySource
from mogao.sources.csv_metadata import read_csv_metadata
from mogao.sources.manifest import RawFile, SourceFiles
from mogao.sources.store import RawStore
from mogao.storage.directories import get_relative_name, list_files
from mogao.storage.hashing import hash_files
from mogao.storage.name_matching import NameIndex
from mogao.storage.records import Drop

CSV_SUFFIXES = {".csv", ".tsv"}
UNUSED_CSV_HINT = "it needs a column `file`, and one of title, credit, licence, object number, date"


def hash_directory_files(directory: Path, cache_directory: Path | None) -> dict[str, str]:
    """Return everything that a directory source depends on.

    The keys are the relative names of all files. A value is the SHA-256 of an image or CSV file, and is empty for any
    other file, whose content is not used.
    """
    paths = list_files(directory)
    used_paths = [path for path in paths if _is_csv(path) or is_image_file(path)]
    hashes = dict(zip(used_paths, hash_files(used_paths, cache_directory), strict=True))
    return {get_relative_name(path, directory): hashes.get(path, "") for path in paths}


def import_directory(source: DirectorySource, store: RawStore, cache_directory: Path | None) -> SourceFiles:
    """Copy the directory's images to `store`, with the metadata from its CSV files. Other files are dropped."""
    paths = {get_relative_name(path, source.path): path for path in list_files(source.path)}
    image_paths = {name: path for name, path in paths.items() if is_image_file(path)}
    csv_paths = {name: path for name, path in paths.items() if _is_csv(path)}
    metadata_by_name, drops = _read_metadata(csv_paths, list(image_paths))
    other_names = paths.keys() - image_paths.keys() - csv_paths.keys()
    drops += [Drop(origin=name, reason="not a picture") for name in sorted(other_names)]

    hashes = hash_files(list(image_paths.values()), cache_directory)
    paths_and_hashes = list(zip(image_paths.values(), hashes, strict=True))
    results = parallel_map(partial(_copy_to_store, store), paths_and_hashes, "Copying")
    raw_files = []
    for name, result in zip(image_paths, results, strict=True):
        if isinstance(result, UnreadableImageError):
            drops.append(Drop(origin=name, reason=result.reason))
            continue
        defaults = {"title": PurePosixPath(name).stem, "licence": source.licence, "credit": source.credit}
        fields = defaults | metadata_by_name.get(name, {}) | {"origin": name, "file": result}
        raw_files.append(RawFile.model_validate(fields))
    return SourceFiles(raw_files, drops)


def _is_csv(path: Path) -> bool:
    return path.suffix.lower() in CSV_SUFFIXES


def _copy_to_store(store: RawStore, path_and_hash: tuple[Path, str]) -> str | UnreadableImageError:
    """Return the stored name, or the error, so that one unreadable file does not stop the parallel map."""
    try:
        return store.add_copy(*path_and_hash)
    except UnreadableImageError as error:
        return error


def _read_metadata(csv_paths: dict[str, Path], image_names: list[str]) -> tuple[dict[str, dict[str, str]], list[Drop]]:
    """Return the provenance fields by image name, and a drop for each unused CSV file or row."""
    index = NameIndex(image_names)
    metadata_by_name: dict[str, dict[str, str]] = {}
    drops = []
    for csv_name, csv_path in csv_paths.items():
        rows = read_csv_metadata(csv_path)
        if rows is None:
            drops.append(Drop(origin=csv_name, reason="CSV not used", detail=UNUSED_CSV_HINT))
            continue
        csv_directory = PurePosixPath(csv_name).parent.as_posix()
        for row in rows:
            location = f"{csv_path}, line {row.line_number}"
            listed_name = row.fields.get("file", "")
            matches = index.find_matches(listed_name, csv_directory)
            if len(matches) > 1:
                raise MogaoError(
                    f"{location}: {listed_name!r} matches {' and '.join(matches)}. Give its relative path."
                )
            if not matches:
                detail = f"line {row.line_number}: {listed_name}"
                drops.append(Drop(origin=csv_name, reason="CSV row names no picture", detail=detail))
                continue
            metadata = metadata_by_name.setdefault(matches[0], {})
            for field, value in row.provenance_fields.items():
                if metadata.setdefault(field, value) != value:
                    raise MogaoError(
                        f"{location}: {matches[0]} already has {field}={metadata[field]!r}, not {value!r}."
                    )
    return metadata_by_name, drops
