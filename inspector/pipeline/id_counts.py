"""What is counted of ids that came without their text, and whether they read as this tokenizer's."""

from difflib import SequenceMatcher
from itertools import pairwise

from inspector.core.batch import Batch
from inspector.core.engine import Engine
from inspector.core.sequence import TokenSequence
from inspector.core.totals import IdCounts, Respelt

_COMPARED, _SHOWN = 200, 40


def id_counts(batch: Batch) -> IdCounts:
    counts, engine = IdCounts(other_server=batch.serving.other_vocabulary if batch.serving else None), batch.engine
    if batch.example.given is None:
        return counts
    for document in (part for whole in batch.sequences for _, part in whole.packed or [(0, whole)]):
        real = document.documents[0]
        ids = document.ids[real.start : real.stop]
        is_compared = document.generated_from is None and not batch.facts.reencodes
        respelt = _respelt(engine, document, real[:_COMPARED]) if is_compared and not document.source else None
        counts = counts.plus(
            IdCounts(
                documents=1,
                separators=ids.count(engine.eos_id) if engine.eos_id is not None else 0,
                sample=counts.sample or decoded(engine, ids[:_SHOWN]),
                compared=is_compared,
                differing=respelt is not None,
                foreign=bool(respelt and respelt.is_within_word),
                changed=respelt.changed if respelt else 0,
                respelt=respelt if respelt and respelt.is_within_word else None,
            )
        )
    return counts


def decoded(engine: Engine, ids: tuple[int, ...]) -> str:
    return engine.codec.decode([token for token in ids if engine.piece(token) is not None])


def _respelt(engine: Engine, document: TokenSequence, positions: range) -> Respelt | None:
    """None if the tokenizer writes the text that they spell as these very ids."""
    media = {at for run in document.media for at in run}
    places = [at for at in positions if at not in media]
    ids = tuple(document.ids[at] for at in places)
    again = engine.codec.encode(decoded(engine, ids)).ids
    if [*ids] == again:
        return None

    def is_within_word(stretch: range) -> bool:
        """Parts that were encoded apart meet at a space, a sign or a change of label."""
        texts = [engine.text(ids[at]) for at in stretch]
        is_inner = any((a[-1:] + b[:1]).isalnum() for a, b in pairwise(texts)) or len(texts) > 3
        is_alike = len({document.is_trained(places[at]) for at in stretch}) == 1
        is_unknown = any(engine.piece(ids[at]) is None for at in stretch)
        return is_unknown or (is_inner and is_alike and any(map(str.isalnum, texts[0])))

    steps = SequenceMatcher(None, ids, again, autojunk=False).get_opcodes()
    stretches = (range(start, end) for how, start, end, *_ in steps if how != "equal")
    # Text that is spelt in bytes still reads as its text, and another's ids seldom fall among so few.
    changed = [it for it in stretches if any(engine.kind(ids[at]) != "byte" for at in it)]
    return Respelt(decoded(engine, ids[:_SHOWN]), sum(map(len, changed)), len(ids), any(map(is_within_word, changed)))
