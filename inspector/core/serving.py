"""What a batch knows of how its model will be served."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from inspector.core.case import ServerKind
from inspector.core.example import Chat
from inspector.core.fix import Fix
from inspector.core.layout import Reply
from inspector.core.overlap import shared_prefix
from inspector.core.sequence import TokenSequence

ServingKind = Literal["jinja", ServerKind]


class Prompt(NamedTuple):
    """The last reply's prompt, as it was trained and as it is served."""

    trained: TokenSequence
    """The document, with its turns read off the text if the row had none."""
    chat: Chat
    """The messages that a client sends."""
    ends: range
    """The positions of `trained` before which a served prompt may end: it may fill in the reply's opening."""
    served: TokenSequence | None = None
    refusal: str | None = None
    dropped: int = 0
    """How many of the oldest messages the server leaves out to fit its context."""

    @property
    def trained_ids(self) -> tuple[int, ...]:
        return self.trained.ids[self.trained.documents[0].start : self.ends.start]

    @property
    def first_difference(self) -> int | None:
        """As a position in the served ids."""
        if self.served is None:
            return None
        start = self.trained.documents[0].start
        agreed = shared_prefix(self.trained.ids[start : self.ends[-1]], self.served.ids)
        return None if agreed == len(self.served) and start + agreed in self.ends else agreed


class NoPrompt(NamedTuple):
    reason: str
    sample: str | None = None
    """What the server makes of one short question, to tell its format by."""


class ModelfileEditor(Protocol):
    def with_stops(self, stops: Sequence[str], summary: str) -> Fix: ...

    def with_context(self, tokens: int) -> Fix: ...

    def as_trained(self, prompt: Prompt, stops: Sequence[str], closer: str) -> Iterable[Fix]:
        """Modelfiles that give the prompts of training, and have these stop strings."""


@dataclass(frozen=True, eq=False)
class Serving:
    kind: ServingKind
    name: str
    """As a sentence names it: "the Modelfile"."""
    is_measured: bool
    """A running server gave the prompts."""
    prompts: Mapping[TokenSequence, Prompt | NoPrompt]
    """By document."""
    start_ids: tuple[int, ...] = ()
    """What the server puts before every prompt."""
    stop_ids: tuple[int, ...] | None = None
    """None where the generation config decides."""
    possible_stop_ids: tuple[int, ...] = ()
    """Those that hold only if the model was converted in a certain way."""
    stop_strings: tuple[str, ...] = ()
    modelfile: ModelfileEditor | None = None
    other_vocabulary: str | None = None
    """The server's name, if its ids are not those of the lane's tokenizer."""


def prompt_ends(document: TokenSequence, reply: Reply) -> range:
    """The positions from the seam to the reply's own first character."""
    seam = reply.start if reply.seam is None else min(reply.seam, reply.start)
    own = next((part.start for part in document.layout.segments if seam <= part.start < reply.end), reply.start)

    def position(character: int) -> int:
        at = document.overlapping(character, character).start
        at += sum(1 for other in document.inserted if other >= at and document.starts[other] < character)
        # What is appended to an empty reply, or pads a prompt, is no part of the prompt.
        while reply.start == reply.end > 0 and at - 1 in document.inserted and document.starts[at - 1] >= character:
            at -= 1
        return at

    return range(first := position(seam), max(first, position(own)) + 1)
