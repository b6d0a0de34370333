"""Whether the row begins with exactly one start token."""

from collections.abc import Iterator

from inspector.core.fix import Fix
from inspector.core.rendering import Job
from inspector.engines import load
from inspector.rules import common_fixes, samples
from inspector.rules.rule import Explanation, Finding, sequence_rule
from inspector.rules.subject import Subject, named, one

_NO_AUTOMATIC_BOS = Fix(
    "stop the tokenizer from adding its start token",
    "AutoTokenizer.from_pretrained(model, add_bos_token=False)",
    {"overrides": {"add_bos_token": False}},
)


@sequence_rule(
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
)
def double_bos(subject: Subject) -> Finding | None:
    sequence, engine = subject.sequence, subject.engine
    first = _first_real(subject)
    opening = sequence.ids[first : first + 2]
    start_ids = (engine.bos_id, *engine.wrapping.prefix[:1])
    if len(opening) < 2 or opening[0] != opening[1] or opening[0] not in start_ids or first in sequence.cut:
        return None
    # With one id for start and end, an empty text has both, and unmasked left padding looks the same.
    if opening[0] == engine.eos_id and (first + 1 in sequence.inserted or subject.row.example.shape == "ids"):
        return None
    if opening[0] == engine.pad_id and subject.row.example.shape == "ids" and sequence.attention_mask is None:
        return None
    writer = "template" if sequence.chat else "text"
    cause = f" The tokenizer adds one and the {writer} has the other." if first in sequence.inserted else ""
    message = f"The row begins with {subject.token(first)} twice.{cause} The model expects one."

    def fixes() -> Iterator[Fix]:
        yield from subject.row.recipe.fixes("double-bos", subject.tokenizer, sequence)
        yield _NO_AUTOMATIC_BOS

    return Finding("error", "the row begins with two start tokens", message, range(first, first + 2), fixes)


@sequence_rule(
    "missing-bos",
    Explanation(
        what="The tokenizer or the shipped template puts a start token first, and the training row has none.",
        why="Some models, Gemma above all, degrade badly without the token that began every pre-training text.",
        fine="The token is declared but never added (GPT-2), it doubles as the turn opener (SmolLM2), or the row "
        "continues a packed chunk.",
        fix="Have exactly one stage add it.",
        example=samples.CLEAN_SEAM,
        lane={"options": {"add_special_tokens": False}},
    ),
    needs="training",
)
def missing_bos(subject: Subject) -> Finding | None:
    sequence, first = subject.sequence, _first_real(subject)
    if first >= len(sequence) or sequence.ids[first] == subject.engine.bos_id:
        return None
    added, written = _added_by_default(subject), _written_by_shipped_template(subject)
    expected = written if added is None else added
    if expected is None or sequence.ids[first] == expected:
        return None
    if subject.masking.method == "given" and subject.masking.trains_all and expected in sequence.ids:
        return None  # A packed chunk that begins inside one text, and holds the start of the next.
    by = "This tokenizer adds" if added is not None else "The shipped template writes"
    message = f"{by} {named(subject.engine, expected)} first, but the row begins with {subject.token(first)}."
    if subject.masking.method == "given":
        message += " That is fine only if the row continues a packed chunk."
    elif subject.uses_shipped_template:
        message += " The shipped template leaves it out too, so whether it is there depends on the server."
    is_certain = subject.masking.method != "given" and not subject.uses_shipped_template

    def fixes() -> Iterator[Fix]:
        tokenizer = subject.tokenizer
        if tokenizer.lane.overrides.add_bos_token is False:
            yield Fix(
                "let the tokenizer add it", "# Remove: add_bos_token=False", {"overrides": {"add_bos_token": None}}
            )
        elif (add_eos := tokenizer.lane.overrides.add_eos_token) is not None and not subject.engine.wrapping.prefix:
            code = f"AutoTokenizer.from_pretrained(model, add_bos_token=True, add_eos_token={add_eos})"
            yield Fix("ask for the start token too", code, {"overrides": {"add_bos_token": True}})
        if sequence.chat and tokenizer.lane.template is not None:
            code = 'tokenizer.chat_template = "{{ bos_token }}" + tokenizer.chat_template'
            yield Fix(
                "start the template with the token", code, {"template": "{{ bos_token }}" + tokenizer.lane.template}
            )
            yield from common_fixes.shipped_template(tokenizer)

    return Finding("error" if is_certain else "warning", "the start token is missing", message, one(first), fixes)


def _first_real(subject: Subject) -> int:
    inserted, length = subject.sequence.inserted, len(subject.sequence)
    return next((at for at in range(length) if inserted.get(at) != "padding"), length)


def _added_by_default(subject: Subject) -> int | None:
    engine, lane = subject.engine, subject.tokenizer.lane
    # Given add_eos_token alone, transformers rebuilds some post-processors without their start token.
    if lane.overrides.add_bos_token is False or (
        lane.overrides.add_eos_token is not None and not engine.wrapping.prefix
    ):
        unset = dict.fromkeys(("add_bos_token", "add_eos_token"))
        engine = load(lane.edited({"overrides": unset}), subject.tokenizer.access)[0]
    return next(iter(engine.wrapping.prefix), None)


def _written_by_shipped_template(subject: Subject) -> int | None:
    chat, bos = subject.sequence.chat, subject.engine.special.get("bos_token")
    shipped = subject.tokenizer.shipped_template(chat)
    if chat is None or bos is None or shipped is None or subject.uses_shipped_template or not subject.replies:
        return None
    prompt = (
        subject.tokenizer.renderer(chat, shipped).attempt(Job(chat, subject.replies[0].reply.turn or 0, True)) or ""
    )
    # A token that comes again before the first reply opens turns, not rows.
    return subject.engine.bos_id if prompt.startswith(bos) and prompt.count(bos) == 1 else None
