"""What happens where a prompt meets its answer, or one encoded part meets the next."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import takewhile

from inspector.core.finding import Finding
from inspector.core.fix import Fix, Goal
from inspector.core.overlap import first_difference, shared_prefix
from inspector.core.printable import count, quote
from inspector.core.row_fixes import without_opening_blanks
from inspector.core.sequence import ReplyTokens, last_added_before
from inspector.rules import common_fixes, prompts, samples
from inspector.rules.document import Document, one, others, spelt
from inspector.rules.needs import LABELS, SOURCE_TEXT, TRAINED_OR_ASKED
from inspector.rules.rule import Explanation, document_rule
from inspector.rules.served_prompts import parting_at_the_seam

_MANY_REPLIES, _NEARBY_TOKENS = 12, 16
# Blank lines and a lone space. The first line's indentation is content.


@document_rule(
    "boundary-merge",
    Explanation(
        what="The prompt's last tokens change when the answer is joined to it: one token spans both. A prompt that "
        "ends in a lone space has the same fault.",
        why="A mask counted from the prompt's length then hides the start of the answer. Even with an exact mask, the "
        "prompt ends at inference on ids that training never showed at that place.",
        fine="A trailing space alone proves nothing: Llama 2 joins it to a letter but not to a digit.",
        fix="Move the space to the answer, end the prompt on a special token, or encode the parts separately.",
        example=samples.SPACE_AT_SEAM,
        lane={"recipe": "joint"},
    ),
    Goal.CLEAN_SEAM,
)
def boundary_merge(document: Document) -> Finding | None:
    found = _merge_with_answer(document) if document.sequence.labels is not None or document.is_asked else None
    return found or prompts.trailing_space(document) or parting_at_the_seam(document)


def _merge_with_answer(document: Document) -> Finding | None:
    if not document.has_source:
        return _merge_in_ids(document)
    if skipped := _skipped_answer(document):
        return skipped
    # Where a template has no special token to start from, encoding each reply's whole prompt is quadratic.
    if len(document.targets) > _MANY_REPLIES:
        merged = [reply for reply in document.targets if _merges_nearby(document, reply)]
    else:
        merged = [reply for reply in document.targets if _departure(document, reply, from_anchor=True)]
    for reply in merged:
        if departure := _departure(document, reply, from_anchor=False):
            return _merge_finding(document, reply, *departure, others(len(merged), "reply", "replies"))
    return None


def _merge_in_ids(document: Document) -> Finding | None:
    """Given ids show a merge as one token that holds both the end of a header and the start of the reply."""
    sequence = document.sequence
    for reply in document.targets:
        seam = reply.reply.seam or 0
        for at in sequence.overlapping(seam, seam + 1) if seam else ():
            before = sequence.text[sequence.starts[at] : seam]
            if before.strip(" "):
                alone = document.tokenizer.encode(before).ids
                return _merge_finding(document, reply, at, alone, "")
    return None


def _skipped_answer(document: Document) -> Finding | None:
    sequence, tokens = document.sequence, document.sequence.overwritten
    if not tokens or not document.targets:
        return None
    resumed = sequence.starts[tokens.stop] if tokens.stop < len(sequence) else len(sequence.text)
    if not (lost := sequence.text[document.targets[0].reply.start : resumed]):
        return None
    message = (
        f"The prompt alone ends in {spelt(document.engine, sequence.ids[tokens.start : tokens.stop])}. The trainer "
        f"writes those ids over the joined row's, which differ there, so {quote(lost)} is in no token."
    )
    headline = "the start of the answer is lost where it meets the prompt"
    return Finding("error", headline, message, tokens, lambda: _fixes(document), kind="overwritten")


def _merges_nearby(document: Document, reply: ReplyTokens) -> bool:
    """Tests the text around the seam, which is all that a merge depends on short of one very long word."""
    sequence, seam = document.sequence, reply.reply.seam
    if not seam or (join := _join_before(sequence.joins, seam + 1)) == seam:
        return False
    at = sequence.overlapping(seam, seam).start
    start = max(join, sequence.starts[max(at - _NEARBY_TOKENS, 0)])
    end = sequence.ends[min(at + _NEARBY_TOKENS, len(sequence) - 1)]
    alone, joined = (document.tokenizer.encode(sequence.text[start:stop]).ids for stop in (seam, end))
    return joined[: len(alone)] != alone


def _departure(document: Document, reply: ReplyTokens, *, from_anchor: bool) -> tuple[int, list[int]] | None:
    """Where the row first departs from the prompt encoded alone, and the prompt's own ids from there on."""
    sequence, seam = document.sequence, reply.reply.seam
    if not seam:
        return None
    start = _join_before(sequence.joins, seam + 1)
    if start == seam:
        return None
    anchor = last_added_before(sequence, document.engine, seam) if from_anchor else None
    start = max(start, 0 if anchor is None else sequence.starts[anchor])
    alone = document.tokenizer.encode(sequence.text[start:seam]).ids
    positions = _encoded_from(document, start, len(alone))
    agreed = shared_prefix(alone, [sequence.ids[at] for at in positions])
    if agreed == len(alone) or not positions:
        return None
    return positions[min(agreed, len(positions) - 1)], alone[agreed:]


def _join_before(joins: Sequence[int], character: int) -> int:
    return joins[index - 1] if (index := bisect_left(joins, character)) else 0


def _encoded_from(document: Document, character: int, most: int) -> list[int]:
    sequence = document.sequence
    first = sequence.overlapping(character, character).start
    stop = min(first + most + len(sequence.inserted), len(sequence))
    return [at for at in range(first, stop) if at not in sequence.inserted][:most]


def _merge_finding(document: Document, reply: ReplyTokens, first: int, alone: list[int], more: str) -> Finding:
    sequence, seam = document.sequence, reply.reply.seam or 0
    noun = "choice" if document.is_asked else "answer" if sequence.chat is None else "reply"
    crossing = [at for at in sequence.overlapping(seam, seam + 1) if sequence.starts[at] < seam]
    changed = range(first, max([first, *crossing]) + 1)
    message = (
        f"The prompt alone ends in {spelt(document.engine, alone)}. Joined with the {noun}, that becomes "
        f"{'part of ' * bool(crossing)}{spelt(document.engine, sequence.ids[changed.start : changed.stop])}"
    )
    if document.is_asked:
        message += ". A score that is summed from the prompt's length on leaves that out."
        headline = "the end of the prompt merges with the choice"
        return Finding("warning", headline, message + more, changed, lambda: _fixes(document), kind="scored")
    hidden = [*takewhile(lambda at: not sequence.is_trained(at), reply.tokens)]
    before = range(first - 1, -1, -1)
    leaked = [] if document.masking.trains_all else [*takewhile(sequence.is_trained, before)][::-1]
    if hidden and any(sequence.ends[at] > seam for at in hidden):
        lost = quote(sequence.text[max(seam, reply.reply.start) : sequence.ends[hidden[-1]]])
        headline = f"the start of the {noun} is never trained: it merges with the end of the prompt"
        message += f", which is masked. The model never learns to write {lost}."
        return Finding("error", headline, message + more, changed, lambda: _fixes(document), kind=f"masked-{noun}")
    message += ", which is trained. At inference the prompt ends on ids that training never showed there."
    if leaked and document.masking.method == "lengths":
        message += f" The miscount also trains {count(len(leaked), 'token')} of the prompt: {document.excerpt(leaked)}."
    return Finding(
        "warning",
        f"the end of the prompt merges with the {noun}",
        message + more,
        changed,
        lambda: _fixes(document),
        kind=f"trained-{noun}",
    )


def _fixes(document: Document) -> Iterator[Fix]:
    yield from common_fixes.move_space(document.example)
    if document.sequence.parts and not document.sequence.chat:
        yield Fix("move the whitespace to the start of the answer", common_fixes.moving_space(None))
    yield from without_opening_blanks(*document.example.chats)


@document_rule(
    "boundary-split",
    Explanation(
        what="Prompt and answer are encoded separately, and the joined text would give other ids.",
        why="The mask is exact and the prompt matches inference, but the answer starts with tokens that the model "
        "rarely saw after such a prompt in pre-training.",
        fine="It is the usual price of curing boundary-merge, and never an error.",
        fix="Move the space to the answer, so that both encodings agree.",
        example=samples.SPACE_AT_SEAM,
        lane={"recipe": "separate"},
    ),
    needs=[LABELS],
    gives_way_to=["per-turn-mismatch"],
    of_set_up=True,
)
def boundary_split(document: Document) -> Finding | None:
    sequence, joins = document.sequence, document.sequence.joins
    for reply in document.targets if joins else ():
        seam = reply.reply.seam
        if seam is None or _join_before(joins, seam + 1) != seam or not seam:
            continue
        start, end = _join_before(joins, seam), [*joins, len(sequence.text)][bisect_right(joins, seam)]
        before, after = (document.tokenizer.encode(sequence.text[a:b]).ids for a, b in ((start, seam), (seam, end)))
        apart, joined = before + after, document.tokenizer.encode(sequence.text[start:end]).ids
        if apart == joined or _gains_space(document, sequence.overlapping(seam, seam).start):
            continue
        head, apart_ids, joined_ids = first_difference(apart, joined)
        message = (
            f"Encoded separately, the seam reads {spelt(document.engine, apart_ids)}. The joined text would give "
            f"{spelt(document.engine, joined_ids)}. The prompt matches inference."
        )
        positions = _encoded_from(document, start, head + len(apart_ids))[head:]
        tokens = range(positions[0], positions[-1] + 1) if positions else None
        headline = "the joined text would encode differently"
        return Finding("note", headline, message, tokens, lambda: common_fixes.move_space(document.example))
    return None


@document_rule(
    "phantom-space",
    Explanation(
        what="A token in mid-sequence begins with a space that the text does not have.",
        why="SentencePiece puts a word-start mark before each piece of text that it encodes. After a special token or "
        "at a join, the model is trained on a space that another loader or server will not send.",
        fine="At the very start of the row. With the shipped template and settings, the model was trained that way.",
        fix="Use the same `legacy` setting in training and serving, or encode the joined text once.",
        example={"prompt": "Name a knot (", "completion": "bowline)"},
        lane=samples.PARTS_APART,
    ),
    Goal.ONE_ENCODING,
    needs=[SOURCE_TEXT],
    of_set_up=True,
)
def phantom_space(document: Document) -> Finding | None:
    sequence = document.sequence
    if sequence.token_type_ids is not None:
        return None
    opening = (document.engine.bos_id, *document.engine.wrapping.prefix)
    first = next((at for at, token in enumerate(sequence.ids) if token not in opening), 0)
    at_joins = {_encoded_from(document, join, 1)[0] for join in sequence.joins if _encoded_from(document, join, 1)}
    after_added = {at + 1 for at in document.added_positions if at + 1 < len(sequence)}
    gained = [at for at in sorted(at_joins | after_added) if at > first and _gains_space(document, at)]
    if not gained:
        return None
    at, overrides = gained[0], document.tokenizer.lane.overrides
    is_trainers = sequence.own_format or any(not part.source.is_own_call for part in sequence.parts)
    is_native = is_trainers or (at not in at_joins and (document.uses_shipped_template or sequence.chat is None))
    as_published = is_native and overrides.legacy is None and not overrides.added_tokens
    where = f"after {document.token(at - 1)}" if at in after_added else "where a separately encoded part begins"
    message = f"{document.token(at)}, {where}, carries a space that the text does not have." + others(
        len(gained), "token"
    )
    message += " The model was presumably trained this way." if as_published else " A server may not add it."
    legacy_off = Fix(
        "turn legacy off", "AutoTokenizer.from_pretrained(model, legacy=False)", {"overrides": {"legacy": False}}
    )
    headline = "the tokenizer adds a space that the text does not have"
    return Finding(
        "note" if as_published else "warning", headline, message, one(at), lambda: [] if as_published else [legacy_off]
    )


def _gains_space(document: Document, position: int) -> bool:
    sequence, engine = document.sequence, document.engine
    while position in sequence.inserted:
        position += 1
    if position >= len(sequence) or not engine.text(sequence.ids[position]).startswith(" "):
        return False
    spelling = ""
    for token in sequence.ids[position : position + 40]:
        spelling += engine.text(token)
        if spelling.strip(" "):
            break
    spaces = len(spelling) - len(spelling.lstrip(" "))
    start = sequence.ends[position - 1] if position else 0
    source = sequence.text[start : start + spaces]
    return len(source) < spaces or not source.isspace()


@document_rule(
    "stray-special",
    Explanation(
        what="An automatic start, end or separator token stands between the prompt and the answer, or ends a prompt.",
        why="Each part was encoded with `add_special_tokens=True`. At inference the token is not there, or it ends "
        "the text.",
        fine="In an encoder's sentence pair, and where the template writes the token.",
        fix="Encode the parts without automatic tokens, and add each once.",
        example=samples.CLEAN_SEAM,
        lane={"recipe": "separate", "options": {"completion_add_special_tokens": True}},
    ),
    Goal.NO_EXTRA_TOKEN,
    needs=[TRAINED_OR_ASKED],
    of_set_up=True,
)
def stray_special(document: Document) -> Finding | None:
    sequence = document.sequence
    last_start = max((reply.reply.start for reply in document.targets), default=0)
    closers = {reply.closer for reply in document.replies}
    strays = [
        at
        for at, origin in sequence.inserted.items()
        if origin == "automatic" and 0 < sequence.starts[at] <= last_start and at not in closers
        if sequence.starts[at] < len(sequence.text)
    ]
    if not strays:
        return prompts.automatic_ending(document)
    message = (
        f"The tokenizer added {document.token(strays[0])} between the prompt and the answer, because that part was "
        "encoded with automatic tokens on. The model learns to answer only after it." + others(len(strays), "token")
    )
    return Finding("error", "a special token stands between the prompt and the answer", message, one(strays[0]))
