"""A message that tells a user what to set names the command's flag, or on the page the page's own control."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

UNDER_READING = "under “Encoding, stage and sampling”"
UNDER_MAPPING = "under “Columns and roles”"
_is_page = ContextVar("is_page", default=False)


def is_on_page() -> bool:
    return _is_page.get()


@contextmanager
def on_page(is_page: bool = True) -> Iterator[None]:
    earlier = _is_page.set(is_page)
    try:
        yield
    finally:
        _is_page.reset(earlier)


def worded(*, command: str, page: str) -> str:
    return page if is_on_page() else command


def with_tokenizer() -> str:
    """To follow "Give the tokenizer"."""
    return worded(command="with -t", page="under Tokenizer")


def with_template() -> str:
    return worded(command="with --template", page="under Chat template")
