"""What a row's sequences train, as a sentence each."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from inspector.core.printable import count, listing, quote
from inspector.core.sequence import TokenSequence, reply_tokens
from inspector.engines import Engine

_QUOTED_STRETCHES = 4


def in_words(sequences: Sequence[TokenSequence], engine: Engine) -> str:
    if len(sequences) == 1:
        return _sentence(sequences[0], engine)
    sentences = {sequence.name.capitalize(): _sentence(sequence, engine) for sequence in sequences}
    return " ".join(f"{name}: {text[0].lower()}{text[1:]}" for name, text in sentences.items())


def _sentence(sequence: TokenSequence, engine: Engine) -> str:
    size = count(sequence.kept_length, "token")
    cut = f" The limit cuts off {len(sequence.cut):,} more." if sequence.cut else ""
    if sequence.labels is None:
        return f"Scores {size}.{cut}"
    if not sequence.trained_count:
        return f"Trains none of its {size}.{cut}"
    if sequence.trained_count == sequence.kept_length:
        prompts = any(s.role not in ("text", "answer", "assistant") for s in sequence.layout.segments)
        ending = ", with the end token" if sequence.kept(sequence.ids)[-1] == engine.eos_id else ", but no end token"
        return f"Trains everything{', the prompt included' if prompts else ending} ({size}).{cut}"
    stretches = listing([*map(quote, _trained_texts(sequence, engine))], _QUOTED_STRETCHES)
    return f"Trains {_what(sequence, engine)}: {stretches} ({sequence.trained_count:,} of {size}).{cut}"


def _what(sequence: TokenSequence, engine: Engine) -> str:
    def is_learned(at: int) -> bool:
        return at not in sequence.cut and sequence.is_trained(at)

    replies = [reply_tokens(sequence, engine, reply) for reply in sequence.layout.replies]
    touched = [reply for reply in replies if any(map(is_learned, reply.tokens))]
    if not replies:
        masked_ids = {sequence.ids[at] for at in sequence.kept([*range(len(sequence))]) if not is_learned(at)}
        return "the text, but no end token" if masked_ids == {engine.eos_id} else "only part of the text"
    if not touched:
        return "none of the answer's text"
    if len(replies) == 1:
        what = "the answer"
    elif len(touched) == len(replies):
        what = "every reply"
    else:
        what = "only the last reply" if touched == replies[-1:] else f"{len(touched)} of the {len(replies)} replies"
    roles = sequence.roles()
    masked = (at for reply in touched for at in reply.tokens if not is_learned(at))
    if sequence.overwritten or any(roles[at] != "template" or engine.text(sequence.ids[at]).strip() for at in masked):
        what = f"only part of {what.removeprefix('only ')}"
    before = range(touched[0].tokens.start)
    if any(
        is_learned(at) and roles[at] not in ("answer", "assistant") and engine.text(sequence.ids[at]).strip()
        for at in before
    ):
        what += " and some text before it"
    is_ended = all(reply.closer is not None and is_learned(reply.closer) for reply in touched)
    return f"{what}, with the end token" if is_ended else f"{what}, but no end token"


def _trained_texts(sequence: TokenSequence, engine: Engine) -> Iterator[str]:
    for is_trained, run in groupby(sequence.kept([*range(len(sequence))]), key=sequence.is_trained):
        if is_trained:
            yield engine.spelling([*map(sequence.label, run)])
