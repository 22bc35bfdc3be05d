"""Messages and progress bars. Both go to standard error, which leaves standard output to results."""

import sqlite3
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence

from tqdm import tqdm

from mogao.errors import MogaoError
from mogao.execution.memory import configure_allocator

CLEAR_LINE = "\r\x1b[K"
MAX_LISTED_ITEMS = 30
INTERRUPTED_EXIT_STATUS = 130  # 128 + SIGINT

PROGRESS_DELAY = 2  # seconds of work before a bar appears
TERMINAL_UPDATE_INTERVAL = 0.2  # seconds
LOG_FILE_UPDATE_INTERVAL = 20  # seconds
MAX_UPDATE_INTERVAL = 60  # seconds
RATE_SMOOTHING = 0.05  # the weight of the latest item in the estimate of the remaining time


def escape_control_characters(text: str) -> str:
    """Escape all unprintable characters but newlines, so that a title or file name cannot control the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def log_message(message: str) -> None:
    """Print `message`. On a terminal it overwrites any progress bar, which reappears at its next update."""
    prefix = CLEAR_LINE if sys.stderr.isatty() else ""
    print(prefix + escape_control_characters(message), file=sys.stderr)


def format_list(items: Sequence[object], max_items: int = MAX_LISTED_ITEMS) -> str:
    """Return an indented line for each item, to append to a message."""
    lines = list(items[:max_items])
    if len(items) > max_items:
        lines.append(f"and {len(items) - max_items} more")
    return "".join(f"\n  {line}" for line in lines)


def show_progress[Item](items: Iterable[Item], label: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items`, and show a bar with the remaining time once they have taken `PROGRESS_DELAY` seconds."""
    yield from tqdm(
        items,
        label,
        total,
        delay=PROGRESS_DELAY,
        mininterval=TERMINAL_UPDATE_INTERVAL if sys.stderr.isatty() else LOG_FILE_UPDATE_INTERVAL,
        maxinterval=MAX_UPDATE_INTERVAL,
        smoothing=RATE_SMOOTHING,
        disable=total == 1,
    )


def run_program(main: Callable[..., object], *arguments: str) -> None:
    """Call a command's or a stage's `main`. An error that the user can fix becomes a message and exit status 1."""
    configure_allocator()
    try:
        main(*arguments)
    except (MogaoError, OSError, sqlite3.OperationalError) as error:  # the last comes from a cache on a full disk
        log_message(f"Error: {error}")
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED_EXIT_STATUS)
