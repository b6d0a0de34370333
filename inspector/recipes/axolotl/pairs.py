"""Preference pairs. Axolotl renders them to text, and the TRL release that it pins encodes that text."""

from typing import Any

from inspector.core.example import Chat, Example, Message, Piece
from inspector.core.fields import field_name
from inspector.core.layout import Layout, Reply, concatenated, layout_of
from inspector.core.printable import count
from inspector.core.rendering import RenderJob, whole
from inspector.core.sequence import Masking
from inspector.recipes import parts
from inspector.recipes.axolotl.options import TRAINER, AxolotlOptions
from inspector.recipes.axolotl.turns import listed_messages, turn_of
from inspector.recipes.common_fixes import as_exchange, higher_limit
from inspector.recipes.draft import Draft
from inspector.recipes.recipe import RowDropped
from inspector.recipes.trainer_rows import SIDES, crash, its_keys, text_at
from inspector.recipes.trl.pairs import put_prompt_first
from inspector.templates.lane_tokenizer import LaneTokenizer

_RENAME = "Give each message `role` and `content` in the data itself, with the roles user and assistant."
_DUMMY = Message({"role": "user", "content": "[[dummy_message]]"})


def dpo(example: Example, tokenizer: LaneTokenizer, options: AxolotlOptions, limit: int) -> list[Draft]:
    prompt, answers = _dpo_messages(example, options)
    chats = [Chat(name, (*prompt, answer), None, {}, len(prompt)) for name, answer in zip(SIDES, answers, strict=True)]
    prompt_text = tokenizer.renderer().text(RenderJob(chats[0], len(prompt), True))
    sequences, longest = [], 0
    for chat in chats:
        answer_text = _answer_text(tokenizer, chat.messages[-1])
        longest = max(longest, len(tokenizer.encode(prompt_text).ids) + len(tokenizer.encode(answer_text).ids))
        eos = tokenizer.engine.special.get("eos_token", "")
        sequence = _laid_out(tokenizer, chat, prompt_text, answer_text, "" if answer_text.endswith(eos) else eos)
        # Axolotl's trainer overrides `_tokenize` to remove a doubled start token, but this TRL never calls that method.
        parts.encode_whole(tokenizer, sequence, automatic=True)
        put_prompt_first(tokenizer, sequence, prompt_text, automatic=True)
        parts.train(sequence, [range(len(parts.encoded_ids(tokenizer, prompt_text, automatic=True)), len(sequence))])
        sequence.masking = Masking("lengths")
        parts.cut(sequence, limit)
        sequences.append(sequence)
    if longest > limit and options.excess_length_strategy == "truncate":
        sequences[0].remarks.append(
            "How Axolotl shortens a long pair is not modelled. This shows a plain cut at the limit."
        )
    elif longest > limit:
        raise too_long(sequences, longest, limit)
    return sequences


def reward(example: Example, tokenizer: LaneTokenizer, limit: int) -> list[Draft]:
    """A long side is cut whatever `excess_length_strategy` says: that filter passes over rows with no `input_ids`."""
    row = example.row
    if not all(key in row for key in ("system", "input", *SIDES)):
        evidence = (
            f"The type bradley_terry.chat_template needs `system`, `input`, `chosen` and `rejected`. {its_keys(row)}"
        )
        raise crash(
            TRAINER, "a column of the reward format is missing", evidence, advice="Give every row these four columns."
        )

    def message(role: str, column: str) -> Message:
        return Message({"role": role, "content": text_at(TRAINER, row[column], (column,), role).text}, None, (column,))

    # An empty `system` is a turn too, so the template writes no default one.
    prompt = [message("system", "system"), message("user", "input")]
    sequences = []
    for side in SIDES:
        chat = Chat(side, (*prompt, message("assistant", side)), None, {}, len(prompt))
        sequence = parts.encode_whole(tokenizer, parts.start(tokenizer, chat), automatic=False)
        put_prompt_first(
            tokenizer, sequence, tokenizer.renderer(chat).text(RenderJob(chat, len(prompt), True)), automatic=False
        )
        sequence.masking = Masking("none")
        parts.cut(sequence, limit)
        sequences.append(sequence)
    return sequences


def too_long(sequences: list[Draft], length: int, limit: int, *, stops: bool = False) -> RowDropped:
    fate = "would stop with an error" if stops else "drops it"
    message = f"The row has {count(length, 'token')} and sequence_len is {limit:,}, so Axolotl {fate}."
    fixes = [higher_limit(sequences, "sequence_len: {}", at_least=length)]
    advice = "Raise sequence_len, or shorten the row."
    return RowDropped(
        "over the length limit", message, fixes=fixes, sequences=sequences, stops_trainer=stops, advice=advice
    )


def _dpo_messages(example: Example, options: AxolotlOptions) -> tuple[list[Message], list[Message]]:
    options = options.model_copy(update={"message_property_mappings": {}, "roles": None})  # See `ignored.in_dpo`.
    row, column, sides = example.row, options.field_messages, (options.field_chosen, options.field_rejected)
    if not all(row.get(side) for side in sides):
        evidence = f"DPO needs `{sides[0]}` and `{sides[1]}`. {its_keys(row)}"
        raise crash(
            TRAINER,
            "a side of the pair is missing",
            evidence,
            advice="Name the two with field_chosen and field_rejected.",
        )

    def message(item: Any, role: str, *path: str | int) -> Message:
        if isinstance(item, str):
            return Message({"role": role, "content": item}, None, path)
        if not isinstance(item, dict) or not isinstance(item.get("role"), str):
            evidence = f"`{field_name(path)}` has no `role`."
            raise crash(TRAINER, "a message has no role", evidence, as_exchange(example), _RENAME)
        found = turn_of(example, options, item, path, template="").message
        if item["role"] not in ("user", "assistant", "system", "tool"):
            evidence = f"The role {item['role']!r:.40} is none of system, user, assistant and tool."
            raise crash(TRAINER, "an unmapped role", evidence, as_exchange(example), _RENAME)
        return found._replace(fields={key: found.fields.get(key) for key in ("role", "content")})

    if isinstance(row.get(column), str):
        prompt = [message(row[column], "user", column)]
    elif column not in row and isinstance(row[sides[0]], list) and len(row[sides[0]]) > 1:
        prompt = [message(item, "user", sides[0], at) for at, item in enumerate(row[sides[0]][:-1])]
    else:
        prompt = [message(item, "user", column, at) for at, item in enumerate(listed_messages(example, column))]
    return prompt, [
        message(row[side][-1], "assistant", side, len(row[side]) - 1)
        if isinstance(row[side], list)
        else message(row[side], "assistant", side)
        for side in sides
    ]


def _answer_text(tokenizer: LaneTokenizer, answer: Message) -> str:
    """The answer is rendered after a stand-in question, not after its own prompt."""
    chat, renderer = Chat("answer", (_DUMMY, answer)), tokenizer.renderer()
    jobs = [RenderJob(chat, 1, True), whole(chat)]
    renderer.prepare(jobs)
    opening, text = map(renderer.text, jobs)
    start = len(opening) if opening and text.startswith(opening) else text.find(str(answer.fields["content"]))
    return text[start:].rstrip()


def _laid_out(tokenizer: LaneTokenizer, chat: Chat, prompt: str, answer: str, eos: str) -> Draft:
    sequence = parts.start(tokenizer, chat)
    if sequence.text.startswith(prompt + answer):
        layout = sequence.layout.sliced(0, len(prompt + answer))
    else:
        content = str(chat.messages[-1].fields["content"]).strip()
        end = len(prompt) + answer.rfind(content) + len(content) if content in answer else len(prompt + answer)
        layout = Layout(prompt + answer, (), (Reply(len(prompt), end, chat.first_target, len(prompt)),))
    sequence.layout = concatenated([layout, layout_of([Piece(eos, "template")])])
    return sequence
