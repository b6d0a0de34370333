"""`GRPOTrainer`, up to the point where the model starts to write. `RLOOTrainer` builds its prompts alike."""

from collections.abc import Iterator

from inspector.core.batch import IgnoredSetting
from inspector.core.example import Chat, Pieces
from inspector.core.fix import Fix
from inspector.core.printable import count
from inspector.core.row_fixes import plain_messages, rewritten
from inspector.recipes import parts, sanitizing
from inspector.recipes.draft import Draft
from inspector.recipes.prompts import prompt_alone
from inspector.recipes.trainer_rows import crash, its_keys
from inspector.recipes.trl.rows import TrlRun, is_conversational


def grpo(run: TrlRun) -> Draft:
    if run.row.get("prompt") is None:
        evidence = f"GRPO needs the column `prompt`. {its_keys(run.row)}"
        raise crash(
            "TRL", "no `prompt`", evidence, _as_prompt(run), "Put the question, without its answer, in `prompt`."
        )
    is_chat = is_conversational({"prompt": run.row["prompt"]})
    # Tools and template variables come from the trainer's arguments, never from the row.
    variant = (
        Chat("main", tuple(run.messages("prompt"))) if is_chat else Pieces("main", (run.piece("prompt", "prompt"),))
    )
    if run.is_old and isinstance(variant, Chat) and variant.messages[-1].role != "user":
        sequence = _continued(run, variant)
    else:
        sequence = prompt_alone(run.tokenizer, variant)
    if is_chat and not run.is_old:
        sanitizing.encode_chat(run.tokenizer, sequence, is_prompt=True)
    else:
        parts.encode_whole(run.tokenizer, sequence, automatic=not (is_chat or run.is_old))
    if run.is_old:
        parts.cut(sequence, run.limit, "left")
    elif (limit := run.tokenizer.lane.max_length) and len(sequence) > limit:
        message = (
            f"The prompt has {count(len(sequence), 'token')}, which is over your limit of {limit:,}. This release's "
            "GRPO has no limit for prompts, so the model gets all of it."
        )
        advice = "Filter the long prompts out of the dataset before training."
        sequence.remarks.append(IgnoredSetting("the length limit", message, advice))
    return sequence


def _continued(run: TrlRun, chat: Chat) -> Draft:
    """The old release lets the model go on from a last reply."""
    if chat.messages[-1].role != "assistant":
        raise run.crash("the prompt ends in no user turn", "The prompt's last message is neither user nor assistant.")
    sequence = prompt_alone(run.tokenizer, chat)
    whole_chat = parts.start(run.tokenizer, sequence.chat or chat).layout
    end = max((segment.end for segment in whole_chat.segments), default=len(whole_chat.text))
    sequence.layout, sequence.renderings = whole_chat.sliced(0, end), ()
    return sequence


def _as_prompt(run: TrlRun) -> Iterator[Fix]:
    for chat in run.example.chats[:1]:
        messages = plain_messages(run.example, chat)
        is_answered = bool(messages) and chat.messages[-1].role == "assistant"
        yield from rewritten(run.example, {"prompt": messages[: len(messages) - is_answered]})
    for column in ("question", "problem", "instruction"):
        if isinstance(run.row.get(column), str) and not run.row.get("input"):
            row = {**run.row, "prompt": [{"role": "user", "content": run.row[column]}]}
            code = f'data = data.map(lambda row: {{"prompt": [{{"role": "user", "content": row["{column}"]}}]}})'
            yield Fix(
                f"give `{column}` as a user message in `prompt`",
                code,
                fields={(): row},
                repairs=run.row.get("prompt") is None,
            )
