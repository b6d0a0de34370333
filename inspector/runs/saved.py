"""A saved run, as the probe writes it. It is data from anywhere, so it is validated here, once."""

from array import array
from base64 import b64decode
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from inspector.core.case import Settings, validate
from inspector.core.finding import Severity
from inspector.core.measurement import RUN_FORMAT, Place, Purpose, Short, SourceText, check_run_version
from inspector.core.provenance import CodeLine, DataStep, StaleColumn
from inspector.pipeline.figures import Figures
from inspector.pipeline.lines import Pointer
from inspector.rules import RULES
from inspector.runs.prints import PRINT_LENGTH

Id = Annotated[int, Field(ge=-(2**31), lt=2**32)]
Table = list[list[Id]]


class Part(Settings):
    """A later release may add keys without raising the version."""

    model_config = ConfigDict(extra="ignore")


class EncoderInput(Part):
    """What an encoder read. None if it was no text."""

    input_ids: Table | None
    attention_mask: Table | None


class LoadedTables(Part):
    """The loader's batch that a pass came from. It shows how to read the others, and is not saved once they are."""

    ids: Short
    """The name of the table that the model got."""
    tables: dict[Short, Table]


class Pass(Part):
    """One batch's way through the model. Each table has a value for each id."""

    step: int
    input_ids: Table
    attention_mask: Table | None
    position_ids: Table | None
    document_starts: Table
    trains: Literal["tokens", "scores", "unknown", "nothing"]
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
    per_row: dict[Short, list[int]] = Field(default_factory=dict)
    """As on `LoaderBatch`."""
    source: EncoderInput | None = None
    prompt_ends: list[Annotated[int, Field(ge=0)] | None] | None = None
    documents_attend: bool | None = None
    loaded: LoadedTables | None = None
    column: Short | None = None
    """The field of the loader's batch that its ids came in."""

    @property
    def tags(self) -> Table | None:
        """Labels for each token, under a loss that trains no token."""
        return self.masks.get("labels") if self.trains == "scores" else None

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
        if self.loaded and {
            len(self.loaded.tables.get(self.loaded.ids, ())),
            *map(len, self.loaded.tables.values()),
        } != {len(shape)}:
            raise ValueError("its loader's batch has other rows")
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


class Asking(Part):
    """Of the first call, in a run that trains nothing."""

    purpose: Purpose
    is_masked: bool
    knows_stops: bool
    """Generation stops at the model's stop ids, and at nothing else."""


class StandInNote(Part):
    dropped: list[Short]


class SavedFinding(Part):
    rule: Short
    severity: Severity
    kind: Short
    cause: str
    message: str
    rows: Place
    examples: list[Short] = Field(default_factory=list)
    """The digests of rows that are kept whole."""
    excerpt: str = ""
    advice: str | None = None
    suggested_code: str | None = None
    where: list[Pointer] = Field(default_factory=list)

    @field_validator("rule")
    @classmethod
    def _check_rule(cls, rule: str) -> str:
        if rule not in RULES:
            raise ValueError("it names a rule of a later release. Update the inspector")
        return rule


class KeptRow(Part):
    number: Place
    """In the loader's dataset, or where rows are packed, in the order that they came."""
    example: str
    """As JSON. A reader that counts values before it parses them then pays only for the rows that it opens."""


class SavedAudit(Part):
    """The tally of every row that was judged."""

    prints: str = ""
    """Each row's `RowPrint`, end to end."""
    figures: str = ""
    """Each row's `Figures` as 32-bit numbers, in base64."""
    rows: dict[Short, KeptRow] = Field(default_factory=dict)
    """By digest."""
    findings: list[SavedFinding] = Field(default_factory=list)
    approximations: list[str] = Field(default_factory=list)
    not_checked: dict[Short, str] = Field(default_factory=dict)
    purpose: Purpose | None = None
    """Only where nothing is trained."""
    has_labels: bool = False
    trains: bool = False
    limit: Place | None = None
    limit_name: Short = "max_length"
    total: Place | None = None
    """How many rows there are, if that is known."""
    partial: str | None = None
    """A sentence, unless every row was judged."""
    notes: list[str] = Field(default_factory=list)
    tied: Place = 0
    """How many rows' texts are known."""
    held_back: str | None = None
    """A sentence on the files that the command meant to change."""
    sample: str = ""
    """One row's text, with its trained part marked."""
    steps: list[DataStep] = Field(default_factory=list)
    step_sources: list[list[SourceText]] = Field(default_factory=list)
    """Of each measured row."""
    step_answers: list[list[str] | None] = Field(default_factory=list)
    frame: list[Short] = Field(default_factory=list)
    fields: list[Short] = Field(default_factory=list)
    """The tables of the loader's batch."""
    splits_documents: bool = False
    stale: list[StaleColumn] = Field(default_factory=list)

    @property
    def read(self) -> int:
        return len(self.prints) // PRINT_LENGTH

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        examples = {digest for finding in self.findings for digest in finding.examples}
        figures = array("i", b64decode(self.figures))
        if (
            len(figures) != self.read * len(Figures._fields)
            or min(figures, default=0) < 0
            or not examples <= self.rows.keys()
        ):
            raise ValueError("its rows do not add up")
        return self


class SavedRun(Part):
    libraries: dict[Short, Short]
    """Those whose code called the model, outermost first, with their versions."""
    trainer: Short | None
    steps: Steps
    crashed: bool
    stand_in: StandInNote | None
    model: Model
    passes: Annotated[list[Pass], Field(min_length=1)]
    tokenizer: HeldTokenizer | None
    asked: Asking | None = None
    where: CodeLine | None = None
    """The line that took the step."""
    has_loader: bool | None = None
    """Whether a DataLoader gave any batch. None in a run that holds its measured steps only."""
    loader_size: Place | None = None
    """Of the dataset of the loader whose batch the model got."""
    records: str | None = None
    """From the probe alone, which cannot judge rows: its records, gzipped, in base64."""
    audit: SavedAudit | None = None
    """What the inspector made of such records."""


def is_saved_run(document: object) -> bool:
    return isinstance(document, Mapping) and document.get("format") == RUN_FORMAT


def parse_run(document: Mapping[str, Any]) -> SavedRun:
    check_run_version(document)
    return validate(SavedRun, document, "saved run's field")
