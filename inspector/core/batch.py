"""All that a rule sees, whether a recipe modelled the row, its ids were given, or a run was measured."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol, TypeVar

from inspector.core.case import Lane
from inspector.core.engine import Encoded, Engine
from inspector.core.evidence import Evidence
from inspector.core.example import Chat, Example
from inspector.core.finding import Drop
from inspector.core.fix import Fix
from inspector.core.provenance import CodeLine
from inspector.core.rendering import RenderError, RenderJob
from inspector.core.sequence import TokenSequence
from inspector.core.serving import Serving

T = TypeVar("T")
Origin = Literal["modelled", "given", "measured"]
Task = Literal[
    "next-token", "masked-token", "sequence-to-sequence", "tags", "span", "choice", "score", "prompt", "unknown"
]
"""What the ids are for. A `prompt` is one that the model continues."""


class Tokenizer(Protocol):
    """The lane's tokenizer as the trainer has it, with its templates. Asking changes nothing."""

    @property
    def lane(self) -> Lane: ...

    @property
    def engine(self) -> Engine: ...

    @property
    def is_as_published(self) -> bool:
        """It is a Hub repo's, under `AutoTokenizer`."""

    def encode(self, text: str) -> Encoded:
        """Without automatic tokens."""

    def has_spelt(self, text: str, ids: Sequence[int]) -> bool:
        """Whether `encode` gave just these ids, and found that they spell the text. False where it is not known."""

    def once(self, key: Hashable, work: Callable[[], T]) -> T:
        """For what depends on the tokenizer and the key alone, and so is the same for every row."""

    def template(self, chat: Chat | None = None) -> str | None: ...

    def shipped_template(self, chat: Chat | None = None) -> str | None: ...

    def render(self, job: RenderJob, template: str | None = None) -> str:
        """With `template`, or else the lane's own. Raises `RenderError`."""

    def attempt(self, job: RenderJob, template: str | None = None) -> str | None:
        """As `render`, with None where the template refuses."""

    def other_reading(self) -> Engine | None:
        """The same files and changes under the other loader; None where only one can read them."""

    def other_ids(self, text: str) -> list[int]:
        """As `encode` gives them under the other reading, which has to exist."""

    def default_start_id(self) -> int | None:
        """The id that the tokenizer puts first when nothing is overridden."""


class Link(NamedTuple):
    """Two sequences, by name: chosen and rejected, an encoder's input and its decoder's targets, or two of one row."""

    kind: Literal["pair", "decoder", "row"]
    first: str
    second: str


class Facts(NamedTuple):
    """What is known beyond the ids. None means unknown."""

    limit: int | None = None
    limit_name: str = "max_length"
    """What the trainer calls its length limit."""
    limit_line: str = "max_length = {}"
    """The line of code or config that sets it, with {} for the number."""
    loss_shifts: bool | None = True
    """Whether the loss moves the labels by one position itself, as transformers does."""
    reencodes: bool = False
    """The ids will be decoded and encoded again."""
    marks_documents: bool = False
    """The batch itself says where documents start, as with position ids."""
    splits_documents: bool = False
    """Packing carries a document over from one sequence to the next."""
    is_collated: bool = False
    """The sequences may be separate rows that share a collator, and are not only the sides of one row."""
    has_saved_tokenizer: bool = True
    """False for a copy of a tokenizer in use, whose truncation and padding are those of its last call."""
    saves_own_format: bool = False
    """The trainer saves the tokenizer with a template of the format that it trained, in place of the shipped one."""
    step_line: CodeLine | None = None
    """Where a run's code took the training step."""
    embedding_rows: int | None = None
    trains_embeddings: bool | None = None
    stop_ids: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Unread:
    """A part of the input that could change the ids or the mask, and that was not understood or not used."""

    headline: str
    message: str
    advice: str
    fixes: tuple[Fix, ...] = ()
    kind: str = field(kw_only=True)
    """As on `Finding`."""
    is_fault_of_all: bool = field(default=False, kw_only=True)
    """As on `Finding`."""


@dataclass(frozen=True)
class Misread:
    """The trainer's file loader stops at the row, or gives the trainer another."""

    kind: str
    headline: str
    message: str
    advice: str
    fixes: tuple[Fix, ...] = ()


@dataclass(frozen=True)
class IgnoredSetting:
    """A setting that this release of the trainer drops or overrides without a word."""

    name: str
    message: str
    advice: str
    changes_mask: bool = False
    fixes: tuple[Fix, ...] = ()


Remark = str | Unread | Misread | IgnoredSetting
"""A plain text says what is approximated."""


class Dropped(NamedTuple):
    drop: Drop
    message: str
    fixes: tuple[Fix, ...] = ()
    sequences: tuple[TokenSequence, ...] = ()
    """What the recipe had built by then."""
    advice: str | None = None


@dataclass(frozen=True, eq=False)
class Batch:
    origin: Origin
    """For the report. No rule asks for it."""
    example: Example
    tokenizer: Tokenizer
    sequences: tuple[TokenSequence, ...] = ()
    links: tuple[Link, ...] = ()
    facts: Facts = Facts()
    remarks: tuple[Remark, ...] = ()
    failure: Dropped | RenderError | None = None
    """Why there are no sequences."""
    serving: Serving | None = None
    """Only where the user named how the model is served."""
    task: Task = "unknown"
    evidence: Evidence = field(default_factory=Evidence)

    @property
    def engine(self) -> Engine:
        return self.tokenizer.engine

    @property
    def approximations(self) -> tuple[str, ...]:
        return (*self.engine.approximations, *(remark for remark in self.remarks if isinstance(remark, str)))

    @property
    def leaders(self) -> dict[str, str]:
        """By the name of each linked sequence, that of the first of its row."""
        leaders: dict[str, str] = {}
        for link in sorted(self.links, key=lambda link: link.kind == "decoder"):
            leaders[link.second] = leaders.get(link.first, link.first)
        return leaders

    def linked(self, kind: str) -> list[tuple[TokenSequence, TokenSequence]]:
        by_name = {sequence.name: sequence for sequence in self.sequences} if self.links else {}
        return [(by_name[link.first], by_name[link.second]) for link in self.links if link.kind == kind]
