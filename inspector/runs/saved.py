"""A saved run, as the probe writes it. It is data from anywhere, so it is validated here, once."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from inspector.core.case import Settings, validate
from inspector.core.measurement import RUN_FORMAT, Short, check_run_version

Id = Annotated[int, Field(ge=-(2**31), lt=2**32)]
Table = list[list[Id]]


class Part(Settings):
    """A later release may add keys without raising the version."""

    model_config = ConfigDict(extra="ignore")


class Source(Part):
    """What an encoder read. None if it was no text."""

    input_ids: Table | None
    attention_mask: Table | None


class Pass(Part):
    """One batch's way through the model. Each table has a value for each id."""

    step: int
    input_ids: Table
    attention_mask: Table | None
    position_ids: Table | None
    document_starts: Table
    trains: Literal["tokens", "scores", "unknown"]
    targets: Table | None = None
    """At the position that predicts it: an id, `NO_GRADIENT` or `NO_SINGLE_TARGET`."""
    is_exact: bool = True
    is_sampled: bool = False
    """The targets were solved for at some positions only."""
    may_underflow: bool = False
    directions: list[Literal[-1, 0, 1]] | None = None
    """Whether each row is made more or less likely."""
    masks: dict[Short, Table] = Field(default_factory=dict)
    """The labels and loss masks that the batch came with."""
    source: Source | None = None
    prompt_ends: list[Annotated[int, Field(ge=0)] | None] | None = None
    documents_attend: bool | None = None

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        shape = [*map(len, self.input_ids)]
        if not shape or not all(shape):
            raise ValueError("it holds no ids")
        tables = [self.attention_mask, self.position_ids, self.targets, *self.masks.values()]
        lists = [self.document_starts, self.directions, self.prompt_ends]
        if any(table is not None and [*map(len, table)] != shape for table in tables):
            raise ValueError("its tables differ in shape")
        if any(values is not None and len(values) != len(shape) for values in lists):
            raise ValueError("its lists differ in length")
        for starts, end, length in zip(self.document_starts, self.prompt_ends or [0] * len(shape), shape, strict=True):
            if starts != sorted(set(starts) & {*range(1, length)}) or (end or 0) >= length:
                raise ValueError("a document or a reply starts outside its row")
        if self.trains == "tokens" and self.targets is None:
            raise ValueError("it has no targets")
        return self


class Rows(Part):
    """Of an embedding table or an output layer: all train or none does, but for the exceptions."""

    trains: bool
    exceptions: list[Id]

    def frozen(self, ids: list[int]) -> list[int]:
        exceptions = set(self.exceptions)
        return [token for token in ids if self.trains == (token in exceptions)]


class Tables(Part):
    input: Rows
    output: Rows | None


class Model(Part):
    name: Short
    fills_masks: bool
    attention: Short | None
    tables: Tables


class HeldTokenizer(Part):
    """Its files are read by `engines/saved_run.py`."""

    is_held: bool
    name: Short = ""
    new_ids: list[Id] | None = None


class Steps(Part):
    asked: int
    measured: int
    passed_over: int


class StandIn(Part):
    dropped: list[Short]


class SavedRun(Part):
    libraries: dict[Short, Short]
    """Those whose code called the model, outermost first, with their versions."""
    trainer: Short | None
    steps: Steps
    crashed: bool
    stand_in: StandIn | None
    model: Model
    passes: Annotated[list[Pass], Field(min_length=1)]
    tokenizer: HeldTokenizer | None


def is_saved_run(document: object) -> bool:
    return isinstance(document, Mapping) and document.get("format") == RUN_FORMAT


def parse_run(document: Mapping[str, Any]) -> SavedRun:
    check_run_version(document)
    return validate(SavedRun, document, "saved run's field")
