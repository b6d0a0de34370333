"""What only a measurement knows of a batch. An example holds it under `measured`, beside its ids and labels."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from inspector.core.case import Settings, TokenId
from inspector.core.errors import InspectorError
from inspector.core.provenance import CodeLine, StaleColumn

RUN_FORMAT, RUN_VERSION = "inspector-run", 2
Short = Annotated[str, Field(max_length=200)]
Place = Annotated[int, Field(ge=0)]
Purpose = Literal["prompts", "choices", "inputs"]
"""Why a model is called without training: to write on, to score tokens, or for any other output."""
Caveat = Literal[
    "targets-inferred",
    "targets-assumed",
    "mask-hidden",
    "underflow",
    "last-target-added",
    "rows-without-gradient",
    "steps-passed-over",
    "steps-missing",
    "tokenizer-not-held",
]
"""Where the report rests on more than the gradient."""


class SourcePrompt(Settings):
    """The start of a text, which the code also encoded alone, and whose count of ids is where the labels begin."""

    characters: Place
    tokens: Place
    where: CodeLine | None = None


class SourceText(Settings):
    """What a tokenizer was given, and where its ids stand in the row, without the automatic ones around them."""

    texts: Annotated[list[str], Field(min_length=1)]
    """One text, or words."""
    start: Place
    stop: Place
    is_wrapped: bool = False
    """Automatic tokens were asked for."""
    is_words: bool = False
    is_own_call: bool = True
    """The user's code called the tokenizer, and not a trainer."""
    where: CodeLine | None = None
    prompts: list[SourcePrompt] = Field(default_factory=list)


class MeasuredRow(Settings):
    name: Short
    document_starts: list[Place] | None = None
    """None where nothing in the batch marks them."""
    generated_from: Place | None = None
    """Where the text starts that the model wrote itself."""
    unasked: list[Place] = Field(default_factory=list)
    """Trained, although the batch's own labels or masks leave them out."""
    unreached: list[Place] = Field(default_factory=list)
    """Not trained, although the batch asks for them."""
    sources: list[SourceText] = Field(default_factory=list)
    is_masked: bool = True
    """If not, the model got no attention mask, and the row's only tells its padding."""


class Measurement(Settings):
    rows: list[MeasuredRow]
    pairs: list[Annotated[list[Short], Field(min_length=2, max_length=2)]] = Field(default_factory=list)
    """The names of each chosen row and its rejected one."""
    trainer: Short | None = None
    libraries: dict[Short, Short] = Field(default_factory=dict)
    steps: int = 1
    """0 for rows that were read from the loader, and never reached the model."""
    where: CodeLine | None = None
    """The line that took the step."""
    outcome: Literal["tokens", "scores", "not-finite", "crashed", Purpose] = "tokens"
    """What the gradient trains, or why there is none to read."""
    asked_by: list[Short] = Field(default_factory=list)
    """The names of the batch's own labels and masks."""
    has_auxiliary_loss: bool = False
    knows_stops: bool = True
    attention: Short | None = None
    documents_attend: bool | None = None
    trains_all_rows: bool = True
    """Of the embedding table and the output layer."""
    frozen_inputs: list[TokenId] | None = Field(default_factory=list[int])
    """New tokens whose embedding cannot change. None if it is not known which tokens are new."""
    frozen_outputs: list[TokenId] = Field(default_factory=list)
    stand_in_dropped: list[Short] | None = None
    """The settings that were taken out for a stand-in model. None with the real weights."""
    caveats: dict[Caveat, int] = Field(default_factory=dict)
    """With the number of tokens, rows or steps that each concerns."""
    frame: list[Short] = Field(default_factory=list)
    """Markers with no token of their own that stand in nearly every row's text."""
    limit: Place | None = None
    """A length at which far more of the run's rows end than chance explains."""
    splits_documents: bool = False
    """Other rows of the run show that packing carries texts over."""
    stale: list[StaleColumn] = Field(default_factory=list)

    @property
    def only_asks(self) -> bool:
        return self.outcome in get_args(Purpose)


def check_run_version(document: Mapping[str, Any]) -> None:
    if (version := document.get("version")) not in range(1, RUN_VERSION + 1):
        advice = "Update the inspector." if type(version) is int and version > RUN_VERSION else "Measure the run again."
        raise InspectorError(f"This saved run has version {version!r:.20}, and this one reads {RUN_VERSION}. {advice}")
