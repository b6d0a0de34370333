"""Builds a batch within the request's budget of tokens, and refuses one that is too large before the work is done."""

from collections.abc import Callable, Iterator

from inspector.core.batch import Batch
from inspector.core.budget import Budget, budget_under, weight
from inspector.core.engine import Codec
from inspector.core.example import Chat, Example, GivenIds, Pieces, TokenList
from inspector.core.fields import strings
from inspector.templates.lane_tokenizer import LaneTokenizer

# So short a text is built sooner than it is counted.
_FEW_CHARACTERS = 4096


def within_budget(tokenizer: LaneTokenizer, example: Example, build: Callable[[], Batch]) -> Batch:
    if (budget := budget_under(tokenizer.access.limits)) is None:
        return build()
    expected = 0
    for tokens in _own_tokens(example, tokenizer.engine.codec, budget):
        expected += tokens
        budget.spend(built=tokens)
    padded = tokenizer.lane.options.get("pad_to_length")
    if isinstance(padded, int) and not example.given and (more := padded * len(example.variants) - expected) > 0:
        expected += more
        budget.spend(built=more)
    batch = build()
    # A template adds to them.
    sequences = batch.sequences or getattr(batch.failure, "sequences", ())
    budget.spend(built=sum(weight(sequence.text, len(sequence)) for sequence in sequences) - expected)
    return batch


def _own_tokens(example: Example, codec: Codec, budget: Budget) -> Iterator[int]:
    """Each sequence repeats the prompt, so each counts it."""
    texts = []
    for variant in example.variants:
        match variant:
            case GivenIds():
                yield sum(len(row.ids) for row in variant.rows)
            case TokenList():
                texts += [" ".join((*variant.tokens, *(variant.pair or ())))] * 3
            case Pieces():
                texts.append("".join(piece.text for piece in variant.pieces))
            case Chat():
                fields = [*(dict(message.fields) for message in variant.messages), variant.tools]
                texts.append("\n".join(text for _, text in strings(fields)))
    if sum(map(len, texts)) > _FEW_CHARACTERS:
        yield from budget.counted_in_parts(codec, texts)
