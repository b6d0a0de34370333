"""A parsed value takes many times its bytes, so under a limit of tokens values are counted before they are read."""

import re
from itertools import islice

from inspector.core.budget import TooManyTokens, current_limit

_NUMBER, _PUNCTUATION = re.compile(r"\d+"), re.compile(r"[^\w\s]")
# An id may come with a label and a mask.
_VALUES_FOR_EACH_TOKEN = 3


def check_json(text: str, limit: int | None) -> None:
    if limit and (text.count(",") > _VALUES_FOR_EACH_TOKEN * limit or text.count("[") + text.count("{") > limit // 2):
        raise TooManyTokens(f"This has more values than this server's limit of {limit:,} tokens allows. Shorten it.")


def check_printed(text: str) -> None:
    """Any other form is several times as slow to read as JSON."""
    if (limit := current_limit()) and _has_more(_NUMBER, text, limit // 2):
        raise TooManyTokens(f"This is past this server's limit of {limit // 2:,} printed numbers. Give it as JSON.")


def is_too_long_for_python(text: str) -> bool:
    """Its parser takes about a kilobyte for each value."""
    limit = current_limit()
    return limit is not None and (len(text) > 4 * limit or _has_more(_PUNCTUATION, text, limit // 2))


def _has_more(pattern: re.Pattern[str], text: str, most: int) -> bool:
    return len(text) > most and any(islice(pattern.finditer(text), most, None))
