"""The column names that the inspector knows, and the name of the format that a row is in."""

from inspector.core.example import Example
from inspector.inputs import id_keys
from inspector.inputs.columns import Columns
from inspector.recipes import of_task, tasks

CHAT_COLUMNS = ("messages", "conversations", "chosen_messages", "rejected_messages")
TEXT_OR_CHAT_COLUMNS = ("prompt", "completion", "chosen", "rejected")
# Other names of id lists are ordinary words too, such as `positions`.
_ID_COLUMNS = [name for name in id_keys.ALL if "_" in name or name == "labels"]
LIST_COLUMNS = frozenset((*CHAT_COLUMNS, *_ID_COLUMNS, "history", "segments", "tokens", "pair", "chat_template_kwargs"))
KNOWN_COLUMNS = LIST_COLUMNS | {
    *(*TEXT_OR_CHAT_COLUMNS, "text", "text_pair", "instruction", "input", "question", "output", "response", "answer"),
    *("system", "tools", "target", "label", "kto_tag"),
}
MAPPED_COLUMNS = KNOWN_COLUMNS | tasks.COLUMNS
"""With those of other tasks than next tokens, which no trainer reads."""
ID_COLUMNS = ("id", "_id", "uuid", "uid", "row_id", "sample_id", "example_id", "conversation_id", "prompt_id", "idx")


def format_of(example: Example) -> str:
    if (recipe := of_task(example)) and not (recipe.task == "score" and example.shape == "text"):
        return recipe.name
    columns = Columns(example.row)
    has = columns.first
    chat = "sharegpt" if has("conversations") else "messages" if has("messages", "chosen_messages") else None
    match example.shape:
        case "preference":
            layout = chat or ("alpaca" if has("instruction") else "explicit" if has("prompt") else "implicit")
            return f"{layout}-preference"
        case "choices":
            return "alpaca-preference" if has("instruction") and "target" not in columns else "choices"
        case "ids" | "tokens" | "text":
            return {"ids": "pretokenized", "tokens": "token-list", "text": "text"}[example.shape]
    answered = "alpaca" if has("instruction") else "input-output" if has("input") else "prompt-completion"
    name = chat or ("segments" if has("segments") else answered)
    return f"{name}-unpaired" if isinstance(columns[has("label", "kto_tag") or "label"], bool) else name
