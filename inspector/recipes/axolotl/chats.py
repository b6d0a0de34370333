"""The strategy `chat_template`: a turn is what changes in the rendering when its content is replaced."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace

from inspector.core.errors import InspectorError
from inspector.core.example import Chat, Example, Message
from inspector.core.fields import kind_of
from inspector.core.overlap import shared_prefix, shared_suffix
from inspector.core.printable import quote
from inspector.core.rendering import whole
from inspector.core.sequence import Masking
from inspector.recipes import parts, sanitizing
from inspector.recipes.axolotl.options import TRAINER, AxolotlOptions
from inspector.recipes.axolotl.turns import FlaggedMessage, Span, conversation, role_names, with_parsed, without_nulls
from inspector.recipes.draft import Draft
from inspector.recipes.trainer_rows import crash, json_at
from inspector.templates.lane_tokenizer import LaneTokenizer

_PLACEHOLDERS = ("[[dummy_message]]", "zzdummymessagezz")
_CLOSER_REACH = 3
# Locating a turn renders the whole chat twice. Past this many messages rendered, the inspector's own spans stand in.
_MOST_RENDERED = 20_000


def encoded_chat(
    example: Example, tokenizer: LaneTokenizer, options: AxolotlOptions
) -> tuple[Draft, list[FlaggedMessage]]:
    turns = conversation(example, options, tokenizer.template() or "")
    path = ("tools",)
    tools = json_at(TRAINER, without_nulls(example.row.get("tools")), path)
    if not isinstance(tools, list | None):
        raise crash(TRAINER, "the tools are not a list", f"`tools` is {kind_of(tools)}, not a list.")
    tools = [with_parsed(tool, "parameters", path) for tool in tools] if tools else None
    chat = Chat("main", tuple(turn.message for turn in turns), tools)
    return sanitizing.encode_chat(tokenizer, parts.start(tokenizer, chat)), turns


def label(tokenizer: LaneTokenizer, sequence: Draft, turns: list[FlaggedMessage], options: AxolotlOptions) -> None:
    roles = {role_names(options).get(role, role) for role in options.roles_to_train}
    trained = [_is_trained(turn, options.train_on_inputs or turn.message.role in roles) for turn in turns]
    closers = [
        (_eot_ids(tokenizer, options), options.train_on_eot or options.train_on_eos),
        ({tokenizer.engine.eos_id}, options.train_on_eos),
    ]
    locates_all = any(setting == "all" for _, setting in closers)
    located = [index for index, is_trained in enumerate(trained) if is_trained or locates_all]
    found = dict(zip(located, _locate(tokenizer, sequence, turns, located), strict=True))
    stretches = []
    for index, tokens in found.items():
        if tokens and trained[index]:
            stretches += _by_spans(tokenizer, turns[index], tokens.start) if turns[index].spans else [tokens]
    for ids, setting in closers:
        hits = [(index, at) for index, tokens in found.items() if (at := _closer(sequence, tokens, ids)) is not None]
        chosen = {"all": hits, "turn": [hit for hit in hits if trained[hit[0]]], "last": hits[-1:], "none": []}
        stretches += [range(at, at + 1) for _, at in chosen[setting]]
    parts.train(sequence, stretches)
    if not any(trained):
        sequence.remarks.append(
            "No turn has a role in roles_to_train, so the row teaches nothing. Axolotl keeps it without a word."
        )
    elif unfound := [index + 1 for index, tokens in found.items() if trained[index] and not tokens]:
        sequence.remarks.append(
            f"Axolotl finds no text of message {unfound[0]}, so it does not train that turn's end token either."
        )
    others = frozenset(turn.message.role for turn, is_trained in zip(turns, trained, strict=True) if is_trained)
    is_by_hand = any(turn.spans for turn in turns)
    sequence.masking = Masking("spans" if is_by_hand else "offsets", other_roles=others - {"assistant"})
    sequence.layout = sequence.layout.with_targets(index for index, is_trained in enumerate(trained) if is_trained)


def _is_trained(turn: FlaggedMessage, by_role: bool) -> bool:
    return turn.flag if turn.flag is not None else by_role if turn.spans is None else bool(turn.spans)


def _eot_ids(tokenizer: LaneTokenizer, options: AxolotlOptions) -> set[int | None]:
    eos, template = tokenizer.engine.special.get("eos_token"), tokenizer.template() or ""
    if options.eot_tokens in (None, [eos]):
        return {tokenizer.engine.eos_id}
    # One that the template's source does not spell out is passed over with a warning.
    tokens = {text: tokenizer.encode(text).ids for text in options.eot_tokens or () if text in template}
    if split := [text for text, ids in tokens.items() if len(ids) != 1]:
        raise InspectorError(f"Axolotl refuses the eot_token {quote(split[0])}: it is not one token. Add it as one.")
    if eos in tokens and options.train_on_eot not in (None, options.train_on_eos):
        raise InspectorError("Axolotl refuses different train_on_eos and train_on_eot if eot_tokens has the end token.")
    return {ids[0] for ids in tokens.values()}


def _locate(
    tokenizer: LaneTokenizer, sequence: Draft, turns: list[FlaggedMessage], wanted: list[int]
) -> Iterator[range]:
    """Each turn's tokens; none where Axolotl finds none."""
    if not tokenizer.engine.switches.get("is_fast", tokenizer.engine.library == "tokenizers"):
        sequence.remarks.append(
            "Without a fast tokenizer, Axolotl compares ids and not text. A turn's edges may differ by a token."
        )
    is_mistral = "mistral" in tokenizer.lane.tokenizer.lower() and turns[0].message.role == "system"
    for index, (start, end) in zip(wanted, _changed_text(tokenizer, sequence, wanted), strict=True):
        yield range(0) if is_mistral and not index else sequence.overlapping(start, end)


def _changed_text(tokenizer: LaneTokenizer, sequence: Draft, wanted: Sequence[int]) -> Iterator[tuple[int, int]]:
    chat, text = sequence.chat, sequence.text
    if chat is None or len(wanted) * len(chat.messages) > _MOST_RENDERED:
        sequence.remarks.append(
            "The chat is too long to render twice for each turn, so each turn is taken to be its own text."
        )
        bounds: dict[int | None, tuple[int, int]] = {}
        for segment in sequence.layout.segments:
            bounds[segment.turn] = (bounds.get(segment.turn, segment)[0], segment.end)
        yield from (bounds.get(index, (0, 0)) for index in wanted)
        return

    def replaced(index: int, placeholder: str) -> Chat:
        dummy = Message({"role": chat.messages[index].role, "content": placeholder})
        return replace(chat, messages=(*chat.messages[:index], dummy, *chat.messages[index + 1 :]))

    jobs = [whole(replaced(index, placeholder)) for index in wanted for placeholder in _PLACEHOLDERS]
    texts = tokenizer.renderer(chat).texts(jobs)
    for _ in wanted:
        others = [next(texts) for _ in _PLACEHOLDERS]
        starts = [shared_prefix(text, other) for other in others]
        tails = [shared_suffix(text[at:], other[at:]) for at, other in zip(starts, others, strict=True)]
        yield min(starts), len(text) - min(tails)


def _closer(sequence: Draft, tokens: range, ids: set[int | None]) -> int | None:
    """For a turn that it did not find, Axolotl searches from position -1, and so may hit one of the first tokens."""
    if not tokens and sequence.ids and sequence.ids[-1] in ids:
        return None
    reach = range(tokens.stop, tokens.stop + _CLOSER_REACH + 1) if tokens else range(_CLOSER_REACH)
    return next((at for at in reach if at < len(sequence) and sequence.ids[at] in ids), None)


def _by_spans(tokenizer: LaneTokenizer, turn: FlaggedMessage, first: int) -> list[range]:
    """Spans are laid over the content encoded alone, and its tokens are counted from the turn's first one."""
    content = str(turn.message.fields.get("content", ""))
    starts = tokenizer.encode(content).starts
    lasts = [start - 1 for start in (*starts[1:], len(content))]

    def tokens(span: Span) -> range:
        begin, end = bisect_left(starts, span.first), bisect_right(lasts, span.last)
        begin -= begin > 0 and lasts[begin - 1] > span.first
        end += end < len(starts) and starts[end] < span.last
        if begin >= end:
            return range(0)
        return range(first + bisect_left(starts, starts[begin]), first + bisect_right(lasts, lasts[end - 1]))

    return [tokens(span) for span in turn.spans or () if span.is_trained and starts]
