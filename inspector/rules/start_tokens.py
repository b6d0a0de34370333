"""Whether the row begins with exactly one start token."""

from collections.abc import Iterator

from inspector.core.finding import Finding
from inspector.core.fix import Fix, Goal
from inspector.core.rendering import RenderJob
from inspector.rules import common_fixes, samples
from inspector.rules.document import Document, named, one
from inspector.rules.needs import TRAINED_OR_ASKED
from inspector.rules.rule import Explanation, document_rule

_NO_AUTOMATIC_BOS = Fix(
    "stop the tokenizer from adding its start token",
    "AutoTokenizer.from_pretrained(model, add_bos_token=False)",
    {"overrides": {"add_bos_token": False}},
)


@document_rule(
    "double-bos",
    Explanation(
        what="The ids begin with two start tokens.",
        why="The template writes one and the tokenizer adds another. The model was pre-trained, and is "
        "served, with one.",
        fine="A template that repeats the token before each round, and left padding with the same id.",
        fix="Encode rendered text with `add_special_tokens=False`. Deleting the token from the template tends to cause "
        "missing-bos.",
        example=samples.CHAT,
        lane={"options": {"add_special_tokens": True}},
    ),
    Goal.NO_EXTRA_TOKEN,
)
def double_bos(document: Document) -> Finding | None:
    sequence, engine = document.sequence, document.engine
    first = _first_real(document)
    opening = sequence.ids[first : first + 2]
    start_ids = (engine.bos_id, *engine.wrapping.prefix[:1])
    if len(opening) < 2 or opening[0] != opening[1] or opening[0] not in start_ids or first in sequence.cut:
        return None
    # With one id for start and end, an empty text has both, and unmasked left padding looks the same.
    if opening[0] == engine.eos_id and (first + 1 in sequence.inserted or not document.has_source):
        return None
    if opening[0] == engine.pad_id and not document.has_source and sequence.attention_mask is None:
        return None
    writer = "template" if sequence.chat else "text"
    cause = f" The tokenizer adds one and the {writer} has the other." if first in sequence.inserted else ""
    message = f"The row begins with {document.token(first)} twice.{cause} The model expects one."

    def fixes() -> Iterator[Fix | Goal]:
        yield from (Goal.NO_EXTRA_TOKEN, _NO_AUTOMATIC_BOS)

    return Finding("error", "the row begins with two start tokens", message, range(first, first + 2), fixes)


@document_rule(
    "missing-bos",
    Explanation(
        what="The tokenizer or the shipped template puts a start token first, and the row or the prompt has none.",
        why="Some models, Gemma above all, degrade badly without the token that began every pre-training text.",
        fine="The token is declared but never added (GPT-2), it doubles as the turn opener (SmolLM2), or the row "
        "continues a packed chunk.",
        fix="Have exactly one stage add it.",
        example=samples.CLEAN_SEAM,
        lane={"options": {"add_special_tokens": False}},
    ),
    Goal.START_TOKEN,
    needs=[TRAINED_OR_ASKED],
    of_set_up=True,
)
def missing_bos(document: Document) -> Finding | None:
    sequence, first = document.sequence, _first_real(document)
    if first >= len(sequence) or sequence.ids[first] == document.engine.bos_id or document.recovery.starts_inside:
        return None
    added, written = document.tokenizer.default_start_id(), _written_by_shipped_template(document)
    expected = written if added is None else added
    if expected is None or sequence.ids[first] == expected:
        return None
    is_block = document.masking.trains_all and sequence.chat is None and not document.has_source
    is_packed = document.batch.facts.splits_documents or any(
        expected in other.ids for other in document.batch.sequences
    )
    if is_block and is_packed:
        return None  # A packed block of raw text that begins inside one text.
    by = "This tokenizer adds" if added is not None else "The shipped template writes"
    message = f"{by} {named(document.engine, expected)} first, but the row begins with {document.token(first)}."
    if not document.has_source and not document.is_asked:
        message += " That is fine only if the row continues a packed chunk."
    elif document.uses_shipped_template:
        message += " The shipped template leaves it out too, so whether it is there depends on the server."
    is_certain = document.has_source and not document.uses_shipped_template

    def fixes() -> Iterator[Fix]:
        tokenizer = document.tokenizer
        if tokenizer.lane.overrides.add_bos_token is False:
            yield Fix(
                "let the tokenizer add it", "# Remove: add_bos_token=False", {"overrides": {"add_bos_token": None}}
            )
        elif (add_eos := tokenizer.lane.overrides.add_eos_token) is not None and not document.engine.wrapping.prefix:
            code = f"AutoTokenizer.from_pretrained(model, add_bos_token=True, add_eos_token={add_eos})"
            yield Fix("ask for the start token too", code, {"overrides": {"add_bos_token": True}})
        if sequence.chat and tokenizer.lane.template is not None:
            code = 'tokenizer.chat_template = "{{ bos_token }}" + tokenizer.chat_template'
            yield Fix(
                "start the template with the token", code, {"template": "{{ bos_token }}" + tokenizer.lane.template}
            )
            yield from common_fixes.shipped_template(tokenizer)

    return Finding("error" if is_certain else "warning", "the start token is missing", message, one(first), fixes)


def _first_real(document: Document) -> int:
    inserted, length = document.sequence.inserted, len(document.sequence)
    return next((at for at in range(length) if inserted.get(at) != "padding"), length)


def _written_by_shipped_template(document: Document) -> int | None:
    chat, bos = document.sequence.chat, document.engine.special.get("bos_token")
    shipped = document.tokenizer.shipped_template(chat)
    if chat is None or bos is None or shipped is None or not (document.replies or document.is_asked):
        return None
    if document.has_own_turns and document.uses_shipped_template:
        return None
    turn = document.replies[0].reply.turn or 0 if document.replies else len(chat.messages)
    prompt = document.tokenizer.attempt(RenderJob(chat, turn, True), shipped) or ""
    # A token that comes again before the first reply opens turns, not rows.
    return document.engine.bos_id if prompt.startswith(bos) and prompt.count(bos) == 1 else None
