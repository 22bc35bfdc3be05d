"""The raw store: every image ever imported or downloaded, byte for byte. It is append-only, and outside DVC."""

import hashlib
import shutil
from pathlib import Path

from mogao.errors import MogaoError
from mogao.images.formats import HEADER_BYTES, UnreadableImageError, UnreadableReason, detect_format, match_signature
from mogao.storage.files import link_or_copy, write_atomically
from mogao.storage.hashing import hash_file

READ_ONLY_MODE = 0o444
VALIDATION_PREVIEW_SIDE = 64  # px; a small preview is the cheapest way to decode the whole file


class RawStore:
    """Content-addressed files under `root`. A file's name is its SHA-256 and its format's suffix."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.journal_directory = root / "journals"

    def get_path(self, name: str) -> Path:
        """Return the path for the file `name`, which may not exist."""
        return self.root / "pictures" / name[:2] / name

    def has_file(self, name: str) -> bool:
        """Return whether the file `name` is stored."""
        return self.get_path(name).exists()

    def add_download(self, content: bytes) -> tuple[str, bool]:
        """Store `content`, and return its name and whether it is new.

        Raises:
            UnreadableImageError: The content cannot be decoded, as for an error page or a truncated file.
        """
        name = hashlib.sha256(content).hexdigest() + (match_signature(content[:HEADER_BYTES]) or "")
        if self.has_file(name):
            return name, False
        with write_atomically(self.get_path(name)) as temporary_path:
            temporary_path.write_bytes(content)
            _check_decodable(temporary_path)
            temporary_path.chmod(READ_ONLY_MODE)
        return name, True

    def add_copy(self, path: Path, sha256: str) -> str:
        """Store a user's file and return its name. It is copied, never linked, since the user may modify it."""
        name = sha256 + detect_format(path)
        if not self.has_file(name):
            with write_atomically(self.get_path(name)) as temporary_path:
                shutil.copyfile(path, temporary_path)
                if hash_file(temporary_path) != sha256:
                    raise MogaoError(f"{path} changed while it was being read. Run again.")
                temporary_path.chmod(READ_ONLY_MODE)
        return name

    def import_snapshot(self, image_directory: Path) -> None:
        """Link the intact images of a snapshot from `dvc pull` into the store, before a new crawl deletes them."""
        for path in image_directory.glob("[0-9a-f]*"):
            if not self.has_file(path.name) and hash_file(path) == path.stem:
                stored_path = self.get_path(path.name)
                stored_path.parent.mkdir(parents=True, exist_ok=True)
                link_or_copy(path, stored_path)

    def request_refresh(self) -> None:
        """Delete every crawl result, so that the next run crawls all network sources again."""
        for result_path in self.journal_directory.glob("*.outcome"):
            result_path.unlink()


def _check_decodable(path: Path) -> None:
    from mogao.images.reader import ImageReader

    try:
        ImageReader(path).read_preview(VALIDATION_PREVIEW_SIDE)
    except UnreadableImageError as error:
        if error.reason is not UnreadableReason.TOO_LARGE:  # the catalog applies the user's size limit
            raise
