"""Bounds the tokens that one request builds, over all its lanes and passes: memory and time follow those."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from inspector.core.access import Limits
from inspector.core.engine import Codec
from inspector.core.errors import InspectorError

_PART_CHARACTERS = 4096
# Recipes and rules also encode each prompt alone, the chat as a server would write it, and all under the other loader.
_ENCODED_FOR_EACH_BUILT = 4
# A token of sixteen dashes costs as much to find as several words do.
_CHARACTERS_A_TOKEN = 4
# Checking a fix, or whether a column matters, builds the example again.
_BUILT_AGAIN_FOR_EACH_BUILT = 1.5
# Such passes end once the request as a whole has encoded so much. Encoding is most of a slow tokenizer's time.
_ENCODED_IN_ALL_FOR_EACH_BUILT = 3


class TooManyTokens(InspectorError):
    pass


@dataclass
class Budget:
    limit: int
    built: int = 0
    encoded: int = 0
    request: "Budget | None" = None
    """For a further pass, the budget of the request that it serves."""
    built_again: int = 0
    encoded_again: int = 0
    _counted: WeakKeyDictionary[Codec, dict[str, int]] = field(default_factory=WeakKeyDictionary)

    def spend(self, *, built: int = 0, encoded: int = 0) -> None:
        self.built += built
        self.encoded += encoded
        if request := self.request:
            request.built_again += built
            request.encoded_again += encoded
            if (
                request.built_again > self.limit * _BUILT_AGAIN_FOR_EACH_BUILT
                or request.encoded + request.encoded_again > self.limit * _ENCODED_IN_ALL_FOR_EACH_BUILT
            ):
                raise self._refusal("Built again for each fix and each column, this takes")
        if self.built > self.limit:
            raise self._refusal("Over all lanes, this has")
        if self.encoded > self.limit * _ENCODED_FOR_EACH_BUILT:
            raise self._refusal("Encoded again for each of its turns, this takes several times")

    def check_text(self, codec: Codec, text: str) -> None:
        """Before it is encoded whole, which would cost the very memory that the limit is to save."""
        self.spend()  # Once the budget is used up, no further text is encoded.
        total = 0
        for tokens in self.counted_in_parts(codec, [text]) if len(text) > 3 * _PART_CHARACTERS else ():
            if (total := total + tokens) > self.limit:
                raise self._refusal("The text, as the template writes it, has")

    def counted_in_parts(self, codec: Codec, texts: Iterable[str]) -> Iterator[int]:
        """A cut through a word adds a token or two to a thousand. A request's lanes and passes share the counts."""
        known = (self.request or self)._counted.setdefault(codec, {})
        for part in (
            text[at : at + _PART_CHARACTERS] for text in texts for at in range(0, len(text), _PART_CHARACTERS)
        ):
            if part not in known:
                known[part] = weight(part, len(codec.encode(part).ids))
            yield known[part]

    def _refusal(self, subject: str) -> TooManyTokens:
        return TooManyTokens(
            f"{subject} more than this server's limit of {self.limit:,} tokens, counting at least one for every "
            f"{_CHARACTERS_A_TOKEN} characters. "
            "Shorten the example, remove a lane, or run the inspector on your own machine."
        )


_shared = ContextVar[Budget | None]("budget", default=None)


@contextmanager
def new_budget(limits: Limits, *, is_further_pass: bool = False) -> Iterator[None]:
    """For work whose results are all held at once. The further passes of one request are also bounded together."""
    outer = _shared.get() if is_further_pass else None
    earlier = _shared.set(Budget(limits.tokens, request=outer and (outer.request or outer)) if limits.tokens else None)
    try:
        yield
    finally:
        _shared.reset(earlier)


def budget_under(limits: Limits) -> Budget | None:
    """Outside `new_budget`, each piece of work has one of its own."""
    return (_shared.get() or Budget(limits.tokens)) if limits.tokens else None


def current_limit() -> int | None:
    """For a reader, which knows of no request."""
    return budget.limit if (budget := _shared.get()) else None


def weight(text: str, tokens: int) -> int:
    return max(tokens, len(text) // _CHARACTERS_A_TOKEN)
