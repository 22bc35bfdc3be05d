"""The persistent state of one network source: its downloads so far, and the result of its last crawl."""

from enum import StrEnum, auto
from pathlib import Path

from pydantic import BaseModel

from mogao.sources.manifest import RawFile
from mogao.storage.files import write_file
from mogao.storage.records import Drop, format_header, parse_records


class FailureCause(StrEnum):
    """Why a request failed or a crawl is incomplete. Every cause but PERMANENT is transient."""

    SERVER_ERROR = auto()  # HTTP 5xx
    RATE_LIMITED = auto()  # HTTP 429
    NO_RESPONSE = auto()  # a timeout, or a DNS or connection error
    CONSECUTIVE_FAILURES = auto()
    ROBOTS_UNREADABLE = auto()
    PERMANENT = auto()  # such as a bot challenge, HTTP 403 or 404, an invalid response or a paging limit


# Version 0.2.0 stored only messages, and retried a crawl if one of them contained such a phrase.
CAUSES_BY_0_2_PHRASE = {
    "HTTP 5": FailureCause.SERVER_ERROR,
    "HTTP 429": FailureCause.RATE_LIMITED,
    "no answer": FailureCause.NO_RESPONSE,
    "in a row failed": FailureCause.CONSECUTIVE_FAILURES,
    "cannot be read": FailureCause.ROBOTS_UNREADABLE,
}


class JournalEntry(RawFile):
    """A downloaded file, with the validators that tell whether it has changed without another download."""

    FORMAT = "journal"
    etag: str = ""
    last_modified: str = ""
    edition: str = ""  # the version that the service's listing states, such as a hash

    def to_raw_file(self) -> RawFile:
        """Return the entry without its validators."""
        return RawFile(file=self.file, **self.get_provenance())


class CrawlResult(BaseModel):
    """The summary of one finished crawl of a source."""

    new: int = 0
    duplicate: int = 0  # new URLs whose content was already in the store
    unchanged: int = 0
    changed: list[str] = []  # URLs whose content has changed
    refused: list[Drop] = []  # by the host's rules, the image's rights or the source's filters
    failed: list[Drop] = []
    shortfalls: list[str] = []  # messages that say why the source may have more images than were listed or downloaded
    shortfall_causes: list[FailureCause] = []  # one for each message

    @property
    def is_retryable(self) -> bool:
        """Whether a shortfall has a transient cause. A host that has blocked the crawler is not retried."""
        return any(cause is not FailureCause.PERMANENT for cause in self.shortfall_causes)

    def get_counts(self) -> dict[str, int]:
        """Return the number of URLs in each category."""
        return {
            "new": self.new,
            "duplicate": self.duplicate,
            "unchanged": self.unchanged,
            "changed": len(self.changed),
            "refused": len(self.refused),
            "failed": len(self.failed),
        }


class Journal:
    """An append-only log of downloads, so that nothing is lost when a crawl is killed or an image is withdrawn.

    Attributes:
        path: The JSON Lines file of `JournalEntry` records.
        result_path: The last `CrawlResult`. It exists from the end of a crawl until a refresh is requested.
        progress_directory: The cache of requests that an interrupted crawl need not repeat.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.result_path = path.with_suffix(".outcome")
        self.progress_directory = path.with_suffix(".progress")

    def read_entries(self) -> dict[str, JournalEntry]:
        """Return the latest entry for each URL."""
        entries = parse_records(self._read_complete_lines().decode(), self.path, JournalEntry)
        return {entry.origin: entry for entry in entries}

    def read_last_result(self) -> CrawlResult | None:
        """Return the result of the last crawl, or None if the source needs to be crawled."""
        if not self.result_path.exists():
            return None
        result = CrawlResult.model_validate_json(self.result_path.read_bytes())
        if "shortfall_causes" not in result.model_fields_set:
            result.shortfall_causes = [_infer_0_2_cause(message) for message in result.shortfalls]
        return result

    def write_result(self, result: CrawlResult) -> None:
        """Store the result, which marks the crawl as finished."""
        write_file(self.result_path, result.model_dump_json(indent=1))

    def prepare_append(self) -> None:
        """Create the file, or remove the incomplete last line that a killed crawl may have left."""
        write_file(self.path, self._read_complete_lines())

    def append_entry(self, entry: JournalEntry) -> None:
        """Append one line. Call `prepare_append` before the first."""
        with self.path.open("ab") as file:
            file.write(entry.model_dump_json().encode() + b"\n")

    def _read_complete_lines(self) -> bytes:
        content = self.path.read_bytes() if self.path.exists() else format_header(JournalEntry).encode()
        return content[: content.rfind(b"\n") + 1]


def _infer_0_2_cause(message: str) -> FailureCause:
    for phrase, cause in CAUSES_BY_0_2_PHRASE.items():
        if phrase in message:
            return cause
    return FailureCause.PERMANENT
