"""What the user gave and a recipe did not use or understand: keys of the config, columns, and parts of messages."""

from collections.abc import Iterator, Sequence

from inspector.core.batch import Unread
from inspector.core.example import USUAL_ROLES, Chat, Example, Message
from inspector.core.fields import strings
from inspector.core.fix import Fix
from inspector.core.printable import listing, quote
from inspector.recipes.common_fixes import option
from inspector.recipes.draft import Draft
from inspector.recipes.recipe import Recipe
from inspector.recipes.trainer_rows import label_of
from inspector.templates.lane_tokenizer import LaneTokenizer
from inspector.templates.marks import REASONING_KEYS

_NO_TEXT = {"role", "from", "name", "id", "tool_call_id", "type", "weight", *REASONING_KEYS}
_BESIDE_ANY_ROW = ("system", "system_prompt", "history", "tools")
_BESIDE_AN_INSTRUCTION = ("input", "context")


def unmodelled_keys(keys: Sequence[str]) -> Iterator[Unread]:
    if keys:
        names, them = listing([*keys], limit=12), "it" if len(keys) == 1 else "them"
        yield Unread(
            "a part of the config is not modelled",
            f"The config's {names} may change the ids or the mask, and the inspector does not model {them}. The row is "
            f"shown without {them}.",
            "Measure what is really trained: `inspector run --no-weights -- YOUR TRAINING COMMAND`.",
            kind="config-key",
        )


def unread_columns(
    recipe: Recipe, example: Example, tokenizer: LaneTokenizer, drafts: Sequence[Draft]
) -> Iterator[Unread]:
    """A column whose text the row also has elsewhere is not missed. What a template drops is a fault of its own."""
    row = example.row
    usual = _BESIDE_ANY_ROW + _BESIDE_AN_INSTRUCTION * bool(row.get("instruction") and _reads(drafts, "instruction"))
    for column, value in row.items():
        name = column.strip().lower()
        if name not in usual or value in ("[]", "null") or (name == "tools" and _has_tools(drafts)):
            continue
        texts = [text.strip() for path, text in strings(value) if _is_content(name, path)]
        if missing := next((text for text in texts if text and not _is_given(text, drafts)), None):
            advice, fixes = recipe.column_advice(column, example, tokenizer)
            message = f"{recipe.trainer} does not read the column {quote(column)} here, so the model never sees "
            headline = f"the column {name} is not read"
            yield Unread(headline, f"{message}{quote(missing, 60)}.", advice, tuple(fixes), kind=f"column:{name}")


def misunderstood(
    recipe: Recipe, example: Example, tokenizer: LaneTokenizer, drafts: Sequence[Draft]
) -> Iterator[Unread]:
    """What renders without an error, and is not what the row's author meant."""
    first = drafts[0]
    if first.masking is None:
        return
    if first.chat:
        yield from _of_messages(first.chat, first, tokenizer)
    elif example.shape == "prompt" and first.layout.replies and "segments" not in example.row:
        prompts = (first.text[part.start : part.end] for part in first.layout.segments if part.role == "prompt")
        if not any(map(str.strip, prompts)):
            yield _no_prompt("The prompt")
    column, is_good = label_of(example.row) or ("", True)
    if not is_good and first.layout.replies and first.labels and len(drafts) == 1:
        options = tokenizer.lane.options
        if (options.get("stage") or recipe.decided_by(example.row, options).get("stage")) != "kto":
            yield Unread(
                "an answer that is labelled as bad is trained as a good one",
                f"{quote(column)} is false, which marks a bad answer. Supervised training does not read it.",
                f"Keep only the rows whose {quote(column)} is true, or train with KTO.",
                (option("train with KTO", "stage: kto", stage="kto"),),
                kind="bad-answer",
            )


def _no_prompt(subject: str) -> Unread:
    return Unread(
        "the prompt is empty",
        f"{subject} has no text, so the model learns to answer without having been asked.",
        "Check which column holds your prompts, and that its text survives your export.",
        kind="no-prompt",
        is_fault_of_all=True,
    )


def _of_messages(chat: Chat, draft: Draft, tokenizer: LaneTokenizer) -> Iterator[Unread]:
    roles = {message.role for message in chat.messages}
    for number, message in enumerate(chat.messages, 1):
        fields = message.fields
        is_odd = message.role not in USUAL_ROLES and all(chunk.turn != number - 1 for chunk in draft.dropped)
        if is_odd and (meant := _role_meant(message.role, roles, tokenizer.template(chat) or "")):
            yield _odd_role(number, message, meant)
        if fields.get("content") not in (None, "") or fields.get("tool_calls"):
            continue
        texts = {key: it for key, it in fields.items() if key not in _NO_TEXT and isinstance(it, str) and it.strip()}
        if lost := next((key for key, text in texts.items() if text.strip() not in draft.text), None):
            yield _under_other_key(number, message, lost)
        elif not texts and fields.get("content") is None and message.role != "assistant":
            said = f"The `content` of message {number} ({quote(message.role, 20)}) is missing or null."
            yield Unread("a message has no text", said, "Fill it in, or remove the message.", kind="no-text")
        elif not texts and message.role == "user":
            yield _no_prompt(f"Message {number}")


def _role_meant(role: str, roles: set[str], template: str) -> str | None:
    """A slip of the pen, or a name that stands where a chat lacks one of its two sides."""
    if any(f"{mark}{role}{mark}" in template for mark in "'\"") or "gpt" in roles:
        return None
    from rapidfuzz.distance import OSA

    slips = (usual for usual in USUAL_ROLES if OSA.distance(role.strip().lower(), usual) <= len(usual) // 4)
    return next(slips, None) or next((side for side in ("assistant", "user") if side not in roles), None)


def _odd_role(number: int, message: Message, meant: str) -> Unread:
    code = f'message["role"] = {meant!r} if message["role"] == {message.role!r} else message["role"]'
    fixes = [
        Fix(f"rename the role to `{meant}`", code, fields={(*path, "role"): meant}) for path in [message.origin] if path
    ]
    return Unread(
        "a message has a role that the template does not know",
        f"Message {number} has the role {quote(message.role, 20)}, and not `{meant}`. A server never sends that role.",
        "Rename the roles in your data to `system`, `user`, `assistant` and `tool`.",
        tuple(fixes),
        kind="role",
    )


def _under_other_key(number: int, message: Message, key: str) -> Unread:
    text, code = message.fields[key], f'message["content"] = message.pop({key!r})'
    moved = {name: value for name, value in message.fields.items() if name != key} | {"content": text}
    fixes = [Fix(f"rename {quote(key)} to `content`", code, fields={path: moved}) for path in [message.origin] if path]
    return Unread(
        "a message's text is not under `content`",
        f"Message {number} has its text under {quote(key)}, so the model never sees {quote(text, 60)}.",
        f"Rename the key {quote(key)} to `content`.",
        tuple(fixes),
        kind="text-key",
    )


def _is_content(column: str, path: Sequence[str | int]) -> bool:
    return not path or path[-1] == "name" if column == "tools" else not {"role", "from"} & {*path}


def _reads(drafts: Sequence[Draft], column: str) -> bool:
    return any(segment.field == (column,) for segment in drafts[0].layout.segments)


def _has_tools(drafts: Sequence[Draft]) -> bool:
    return bool(drafts[0].chat and drafts[0].chat.tools)


def _is_given(text: str, drafts: Sequence[Draft]) -> bool:
    messages = drafts[0].chat.messages if drafts[0].chat else ()
    return text in drafts[0].text or any(text in given for m in messages for _, given in strings(dict(m.fields)))
