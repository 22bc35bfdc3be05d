"""Text from remote responses, where a value may be HTML, have the wrong type, or be missing."""

import re
from typing import Any

from parsel import Selector

HTML_PATTERN = re.compile(r"<[a-zA-Z/][^>]*>|&#?\w+;")  # a tag or an entity
VISIBLE_TEXT_XPATH = (
    "//text()[not(ancestor::script or ancestor::style"
    " or ancestor::*[contains(translate(@style, ' ', ''), 'display:none')])]"
)


def to_plain_text(value: Any) -> str:
    """Return the visible text of `value` on one line. None gives "", and a list's items are joined by semicolons."""
    if value is None:
        return ""
    if isinstance(value, list):
        return "; ".join(filter(None, map(to_plain_text, value)))
    text = str(value)
    if HTML_PATTERN.search(text):
        text = "".join(Selector(f"<div>{text}</div>", type="html").xpath(VISIBLE_TEXT_XPATH).getall())
    return " ".join(text.split())


def has_word_prefix(text: str, prefixes: list[str]) -> bool:
    """Return whether a word of `text` starts with a prefix, ignoring case: "ink" matches "inks" but not "pink"."""
    return any(re.search(rf"(?<![a-z]){re.escape(prefix)}", text, re.IGNORECASE) for prefix in prefixes)
