"""What a model is trained towards where that is no next token: tags, a span, a choice or a class."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

from pydantic import Field

from inspector.core.case import Settings
from inspector.core.fields import FieldPath


class GivenTarget(Settings):
    """Of one row of ids, as a batch or a run gives it. Positions count in those ids."""

    tags: list[int] | None = None
    span: Annotated[list[int], Field(min_length=2, max_length=2)] | None = None
    """Its first and its last token."""
    answers: list[str] | None = None
    """What the dataset's row says that the span spells."""
    is_right: bool | None = None
    """Only for one of a question's choices."""
    label: int | float | None = None
    """A class or a score."""
    group: str | None = None
    """Shared by the choices of a question, and by the columns of a row."""


class Word(NamedTuple):
    text: str
    tokens: range


@dataclass(frozen=True, kw_only=True)
class Target:
    """A task's module fills these in, and every view draws them."""

    summary: str = ""
    """Beside the sequence's size."""
    trained: Set[int] | None = None
    """None where the target is of the whole sequence."""
    captions: Mapping[int, str] = field(default_factory=dict)
    """By token."""
    words: Sequence[Word] = ()
    """To draw over their pieces. Only where they are known, and not guessed."""
    as_given: Mapping[str, object] = field(default_factory=dict)
    """Under the names by which the model gets it."""


@dataclass(frozen=True, kw_only=True)
class Tags(Target):
    numbers: Sequence[int]
    """For each token."""
    has_names: bool
    """The captions are the tags' names, and not their numbers."""
    written: int | None = None
    """How many tags the dataset's row has."""


class WrittenAnswer(NamedTuple):
    """As a dataset's row has it."""

    text: str
    start: int
    passage: str
    field: FieldPath | None
    """Of `start`."""
    is_held: bool
    """Some window holds all of it."""


@dataclass(frozen=True, kw_only=True)
class Span(Target):
    first: int
    last: int
    answers: Sequence[str] | None = None
    """Any of which it should spell, where it was given as positions."""
    written: WrittenAnswer | None = None
    """On the first window of a row that a recipe built."""


@dataclass(frozen=True, kw_only=True)
class Choice(Target):
    is_right: bool
