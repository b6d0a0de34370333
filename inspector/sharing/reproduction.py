"""Writes the lines of plain `transformers` that give a lane's ids, or says why there are none."""

from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import Any

from inspector.core.access import Access
from inspector.core.batch import Tokenizer
from inspector.core.case import Lane
from inspector.core.errors import InspectorError
from inspector.core.example import Example, TokenList
from inspector.core.rendering import RenderError, whole
from inspector.core.sequence import TokenSequence
from inspector.engines import Engine
from inspector.engines.sources import Files
from inspector.pipeline.results import LaneResult
from inspector.templates.lane_tokenizer import LaneTokenizer

_LOADING_OVERRIDES = {"legacy", "add_bos_token", "add_eos_token"}
_MOST_IDS_QUOTED = 60


class NotReproducible(Exception):
    """Its text is a clause: the reason."""


def reproduction(result: LaneResult, example: Example, names: list[str], access: Access, folder: str) -> str:
    """The code prints the `input_ids` of the sequences with these names. It needs `AutoTokenizer` imported, and a
    tokenizer that is not on the Hub in `folder`."""
    if result.batch is None or not result.sequences:
        raise NotReproducible("it has no ids")
    used, engine, lane = result.batch.tokenizer, result.batch.engine, result.lane
    if given := example.given:
        raise NotReproducible(f"its ids were {'measured' if given.measured else 'given'}, not encoded")
    if engine.library != "transformers":
        raise NotReproducible(f"it is encoded by {engine.description}, not by AutoTokenizer")
    arguments = lane.overrides.model_dump(include=_LOADING_OVERRIDES, exclude_none=True)
    as_loaded = lane.edited({"overrides": None}).edited({"overrides": arguments})
    try:
        tokenizer = LaneTokenizer(as_loaded, access)
    except InspectorError as error:
        raise NotReproducible("its tokenizer no longer loads") from error
    lines = [*_loading(tokenizer, arguments, folder), *_changes(tokenizer.engine, engine)]
    for sequence in result.sequences:
        if sequence.name in names:
            lines += _building(tokenizer, used, example, sequence)
            lines += [f"del input_ids[{cut[0]}:{cut[-1] + 1}]  # the length limit" for cut in _runs(sequence.cut)[::-1]]
            ids = sequence.kept(sequence.ids)
            expected = str(ids) if len(ids) <= _MOST_IDS_QUOTED else f"{len(ids):,} ids"
            lines.append(f"print(input_ids)  # {f'{sequence.name}: ' * (len(result.sequences) > 1)}{expected}")
    return "\n".join(lines)


def _loading(tokenizer: LaneTokenizer, arguments: dict[str, Any], folder: str) -> Iterator[str]:
    source, engine = tokenizer.source, tokenizer.engine
    if not isinstance(source, Files):
        raise NotReproducible("it holds a tokenizer object, which may have been changed in code")
    if tokenizer.access.runs_repo_code and "auto_map" in engine.config:
        arguments = {**arguments, "trust_remote_code": True}
    if engine.switches.get("mistral_format") is False:
        arguments = {**arguments, "mistral_format": False}
    if source.repo:
        yield f"tokenizer = {_call('AutoTokenizer.from_pretrained', source.repo, revision=source.commit, **arguments)}"
    else:
        call = _call("AutoTokenizer.from_pretrained", f"./{folder.removesuffix('.zip')}", **arguments)
        yield f"tokenizer = {call}  # a folder with this tokenizer's files"


def _changes(loaded: Engine, engine: Engine) -> Iterator[str]:
    """What overrides and the trainer did to the tokenizer, as far as it bears on encoding."""
    for number, token in sorted(engine.added.items()):
        if loaded.added.get(number) != token:
            flags = token.model_dump(exclude={"content"}, exclude_defaults=True)
            yield f"tokenizer.add_tokens({_call('AddedToken', token.content, **flags)})"
    if engine.split_special != loaded.split_special:
        yield f"tokenizer.split_special_tokens = {engine.split_special}"


def _building(tokenizer: LaneTokenizer, used: Tokenizer, example: Example, sequence: TokenSequence) -> list[str]:
    """Each step is replayed here, so that no line is written that would give other ids. `used` built the sequence."""
    loaded, engine, lines, at = tokenizer.engine, used.engine, [], 0
    steps: list[str] = []

    def take(ids: list[int], code: str) -> bool:
        nonlocal at
        if fits := [*sequence.ids[at : at + len(ids)]] == ids:
            at += len(ids)
            steps.append(code)
        return fits

    def take_inserted() -> bool:
        """One run of a token that stands for no text."""
        if at not in sequence.inserted:
            return False
        stop = at + 1
        while stop in sequence.inserted and sequence.ids[stop] == sequence.ids[at]:
            stop += 1
        times = f" * {stop - at}" * (stop - at > 1)
        return take([*sequence.ids[at:stop]], f"[{_token_code(loaded, engine, sequence.ids[at])}]{times}")

    def take_text(text: str, code: str) -> bool:
        ids = used.encode(text).ids
        wrapped = [*loaded.wrapping.prefix, *ids, *loaded.wrapping.suffix]
        while True:
            has_automatic = wrapped != ids and (not loaded.wrapping.prefix or at in sequence.inserted)
            if has_automatic and take(wrapped, f"tokenizer({code}).input_ids"):
                return True
            if not take_inserted():
                return take(ids, f"tokenizer({code}, add_special_tokens=False).input_ids")

    if sequence.name == "as-tokens" and isinstance(listed := example.variants[0], TokenList):
        for side in filter(None, (listed.tokens, listed.pair)):
            while take_inserted():
                pass
            ids = [engine.unk_id if (found := engine.token_id(word)) is None else found for word in side]
            take([-1 if token is None else token for token in ids], _call("tokenizer.convert_tokens_to_ids", [*side]))
    elif rendering := _rendering(tokenizer, sequence):
        lines += rendering
        take_text(sequence.text, "text")
    else:
        for start, end in pairwise([0, *sequence.joins, len(sequence.text)]):
            take_text(sequence.text[start:end], repr(sequence.text[start:end]))
    while take_inserted():
        pass
    if at < len(sequence):
        raise NotReproducible("its recipe edits the ids after it has encoded the text")
    return [*lines, *(f"input_ids {'+=' if index else '='} {step}" for index, step in enumerate(steps or ["[]"]))]


def _rendering(tokenizer: LaneTokenizer, sequence: TokenSequence) -> list[str]:
    """Where `apply_chat_template` is sure to write this very text, the code shows that step too."""
    chat, lane = sequence.chat, tokenizer.lane
    if chat is None or sequence.joins or chat.tools or chat.template_args:
        return []
    messages = [dict(message.fields) for message in chat.messages]
    try:
        renderer = tokenizer.renderer(chat)
    except RenderError:
        return []
    is_plain = all(message.keys() == {"role", "content"} and None not in message.values() for message in messages)
    if not is_plain or "strftime_now" in renderer.source or renderer.attempt(whole(chat)) != sequence.text:
        return []
    arguments = f"messages, tokenize=False{_template_arguments(lane)}"
    return [f"messages = {messages!r}", f"text = tokenizer.apply_chat_template({arguments})"]


def _template_arguments(lane: Lane) -> str:
    own = f", chat_template={lane.template!r}" * (lane.template is not None)
    return own + f", **{lane.template_args!r}" * bool(lane.template_args)


def _token_code(loaded: Engine, engine: Engine, token: int) -> str:
    for name in ("eos_token", "bos_token", "pad_token"):
        if loaded.special_id(name) == token:
            return f"tokenizer.{name}_id"
    return _call("tokenizer.convert_tokens_to_ids", engine.piece(token))


def _call(function: str, first: object, **named: object) -> str:
    return f"{function}({', '.join([repr(first), *(f'{name}={value!r}' for name, value in named.items())])})"


def _runs(positions: frozenset[int]) -> list[list[int]]:
    """_runs({1, 2, 5}) == [[1, 2], [5]]"""
    return [[at for _, at in run] for _, run in groupby(enumerate(sorted(positions)), lambda pair: pair[1] - pair[0])]
