"""`DPOTrainer`, `KTOTrainer` and `RewardTrainer`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from inspector.core.batch import Unread
from inspector.core.example import Chat, Piece, Pieces
from inspector.core.fields import strings
from inspector.core.overlap import shared_prefix
from inspector.core.printable import count, quote
from inspector.core.rendering import RenderJob
from inspector.core.row_fixes import in_standard_shape
from inspector.core.sequence import Masking
from inspector.recipes import parts
from inspector.recipes.common_fixes import higher_limit, option
from inspector.recipes.draft import Draft
from inspector.recipes.recipe import RowDropped
from inspector.recipes.trainer_rows import SIDES, crash
from inspector.recipes.trl.options import UPDATE, OldTrlOptions
from inspector.recipes.trl.rows import TrlRun, is_conversational
from inspector.templates.lane_tokenizer import LaneTokenizer

_RAISE = "Raise max_length, or shorten the pair."


def dpo(run: TrlRun) -> list[Draft]:
    variants = _variants(run, extracts_prompt=True)
    if isinstance(run.options, OldTrlOptions):
        return [_old_dpo(run, variant, run.options) for variant in variants]
    return _answers(run, variants, "pair")


def kto(run: TrlRun) -> Draft:
    run.require("prompt", "completion", "label")
    variant: Pieces | Chat
    if is_conversational(run.row):
        prompt = run.messages("prompt")
        variant = run.chat("main", [*prompt, *run.messages("completion")], len(prompt))
    else:
        variant = Pieces("main", (run.piece("prompt", "prompt"), run.piece("completion", "answer")))
    (sequence,) = _answers(replace(run, release=max(run.release, (1, 20))), [variant], "row")
    if not run.is_newest:
        sequence.remarks.append("KTO is modelled only for TRL 1.20. This release may build the row otherwise.")
    return sequence


def _answers(run: TrlRun, variants: Sequence[Pieces | Chat], noun: str) -> list[Draft]:
    sequences = [run.encoded(_ended(run, variant)) for variant in variants]
    text, prompt = run.prompt(variants[0])
    first = min(shared_prefix(prompt, sequence.ids) for sequence in sequences) if run.compares_ids else len(prompt)
    for sequence in sequences:
        if not run.compares_ids:
            put_prompt_first(run.tokenizer, sequence, text, automatic=sequence.chat is None)
        parts.train(sequence, [range(first, len(sequence))])
        sequence.masking = Masking("lengths")
        parts.cut(sequence, run.limit, "left" if run.options.truncation_mode == "keep_end" else "right")
    if first >= run.limit and run.options.truncation_mode != "keep_end":
        message = f"The prompt has {count(first, 'token')} and max_length is {run.limit:,}, so TRL removes the {noun}."
        fixes = [higher_limit(sequences, run.limit_setting.line)]
        raise RowDropped("the prompt fills the length limit", message, fixes=fixes, sequences=sequences, advice=_RAISE)
    return sequences


def reward(run: TrlRun) -> list[Draft]:
    variants = _variants(run, extracts_prompt=False)
    sequences = [_old_reward(run, variant) if run.is_old else run.encoded(_ended(run, variant)) for variant in variants]
    for sequence in sequences:
        sequence.masking = Masking("none")
    longest = max(sequences, key=len)
    if len(longest) > run.limit:
        evidence = f"The {longest.name} side has {count(len(longest), 'token')} and max_length is {run.limit:,}."
        message = f"{evidence} TRL's reward trainer removes such a pair."
        fixes = [higher_limit(sequences, "RewardConfig(max_length={})")]
        raise RowDropped("over the length limit", message, fixes=fixes, sequences=sequences, advice=_RAISE)
    return sequences


def put_prompt_first(tokenizer: LaneTokenizer, sequence: Draft, text: str, *, automatic: bool) -> None:
    """Writes the ids of the prompt alone over as many of the row's. After a merge, some text then has no token."""
    prompt = Draft(sequence.name, sequence.layout._replace(text=text))
    size = len(parts.encode_whole(tokenizer, prompt, automatic=automatic))
    if sequence.ids[:size] == prompt.ids:
        return
    ceiling = sequence.starts[size] if size < len(sequence) else len(sequence.text)
    sequence.overwritten = range(shared_prefix(sequence.ids, prompt.ids), size)
    sequence.ids[:size] = prompt.ids
    sequence.starts[:size] = [min(at, ceiling) for at in prompt.starts]
    sequence.ends[:size] = [min(at, ceiling) for at in prompt.ends]
    sequence.inserted = prompt.inserted | {at: origin for at, origin in sequence.inserted.items() if at >= size}


def unread_prompt(run: TrlRun) -> Iterator[Unread]:
    if run.is_old and run.stage != "dpo" and run.row.get("prompt"):
        message = "This release's reward trainer never reads `prompt`, so the model scores each answer without it."
        advice = "Open both `chosen` and `rejected` with the prompt and remove its column, or update TRL."
        yield Unread("the column prompt is not read", message, advice, (UPDATE,), kind="column:prompt")
    if _has_prompt(run, run.stage == "dpo"):
        return
    answers = "".join(text for _, text in strings(run.row["chosen"]))
    for column in ("instruction", "input", "question", "messages", "conversations"):
        texts = [text for path, text in strings(run.row.get(column)) if path[-1:] not in (("role",), ("from",))]
        if texts and texts[0].strip() not in answers:
            message = (
                f"TRL does not read the column `{column}` of a pair, so the model never sees {quote(texts[0], 60)}."
            )
            advice = "Put the pair's prompt in `prompt`, or open both answers with it."
            yield Unread(
                f"the column {column} is not read",
                message,
                advice,
                tuple(in_standard_shape(run.example)),
                kind=f"column:{column}",
            )
            return


def _has_prompt(run: TrlRun, extracts_prompt: bool) -> bool:
    is_mixed = isinstance(run.row.get("prompt"), list) != isinstance(run.row["chosen"], list)
    return "prompt" in run.row and not (run.is_old and extracts_prompt and is_mixed)


def _variants(run: TrlRun, *, extracts_prompt: bool) -> list[Pieces] | list[Chat]:
    row = run.row
    if all(row.get(side) is None for side in SIDES):
        evidence = "The stage needs `chosen` and `rejected`, and the row has neither."
        sft = option("train with SFT", "SFTTrainer(...)", stage="sft")
        raise crash(
            "TRL", "a single answer in a preference stage", evidence, [sft], "Train single answers with SFTTrainer."
        )
    run.require(*SIDES)
    has_prompt = _has_prompt(run, extracts_prompt)
    if is_conversational({key: row.get(key) for key in ("prompt", "chosen")}):
        sides = [run.messages(side) for side in SIDES]
        prompt = run.messages("prompt") if has_prompt else []
        shared = len(prompt) if has_prompt else _extracted_length(run, extracts_prompt)
        chats = [run.chat(name, [*prompt, *side], shared) for name, side in zip(SIDES, sides, strict=True)]
        return [replace(chat, tools=None, template_args={}) for chat in chats] if run.is_old else chats
    answers = [run.piece(side, "answer") for side in SIDES]
    if has_prompt:
        return [Pieces(name, (run.piece("prompt", "prompt"), one)) for name, one in zip(SIDES, answers, strict=True)]
    at = _extracted_length(run, extracts_prompt)
    return [
        Pieces(name, (Piece(text[:at], "prompt", (name,)), Piece(text[at:], "answer", (name,), len(text[:at]))))
        for name, text in zip(SIDES, (answer.text for answer in answers), strict=True)
    ]


def _extracted_length(run: TrlRun, is_used: bool) -> int:
    """Where TRL ends the prompt of a pair that has none. It is -1 where TRL's own index wraps around."""
    chosen, rejected = (run.row[side] for side in SIDES)
    shorter = min(len(chosen), len(rejected))
    if not shorter and is_used:
        raise run.crash("an empty side and no prompt", "The pair has no `prompt`, and one side is empty.")
    at = next((at for at, (one, other) in enumerate(zip(chosen, rejected, strict=False)) if one != other), None)
    at = shorter - 1 if at is None else at - (chosen[at - 1] == " ")
    if is_used or isinstance(chosen, list):
        return at if is_used else max(at, 0)
    # A reward model reads each side whole. The seam only names the parts, so it stands between words.
    return max(chosen.rfind(" ", 0, at + 1), 0)


def _ended(run: TrlRun, variant: Pieces | Chat) -> Pieces | Chat:
    return run.ended(variant.name, variant.pieces) if isinstance(variant, Pieces) else variant


def _old_seam(run: TrlRun, sequence: Draft) -> int:
    """The old release splits the rendered text, and continues a prompt's last message if that is a reply."""
    chat = sequence.chat
    if chat is None:
        return sequence.layout.replies[0].start
    last = chat.messages[chat.first_target - 1].role if chat.first_target else None
    if last not in ("user", "assistant"):
        raise run.crash("the prompt ends in no user turn", "The prompt's last message is neither user nor assistant.")
    if last == "assistant":
        return max((s.end for s in sequence.layout.segments if s.turn == chat.first_target - 1), default=0)
    return shared_prefix(run.tokenizer.renderer(chat).text(RenderJob(chat, chat.first_target, True)), sequence.text)


def _old_dpo(run: TrlRun, variant: Pieces | Chat, options: OldTrlOptions) -> Draft:
    tokenizer, sequence = run.tokenizer, parts.start(run.tokenizer, variant)
    if tokenizer.engine.eos_id is None:
        raise crash("TRL", "no end token", "The tokenizer has no eos_token to append.")
    seam = _old_seam(run, sequence)
    prompt = parts.encode_part(tokenizer, sequence, 0, seam)
    parts.encode_part(tokenizer, sequence, seam, len(sequence.text))
    parts.insert(sequence, tokenizer.engine.eos_id, "appended")
    answer = range(prompt.stop, len(sequence))
    parts.train(sequence, [answer])
    sequence.masking = Masking("parts")
    kept = [*prompt[-options.max_prompt_length :], *answer[: options.max_completion_length]]
    kept = kept[: run.limit] if options.truncation_mode == "keep_start" else kept[-run.limit :]
    sequence.cut = set(range(len(sequence))).difference(kept)
    return sequence


def _old_reward(run: TrlRun, variant: Pieces | Chat) -> Draft:
    sequence = parts.start(run.tokenizer, variant)
    if "prompt" in run.row:
        sequence = Draft(variant.name, sequence.layout.sliced(_old_seam(run, sequence), len(sequence.text)))
    return parts.encode_whole(run.tokenizer, sequence, automatic=True)
