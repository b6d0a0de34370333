"""Which tokens llama.cpp matches in text and stops at. Their spelling overrules what the file declares."""

from collections.abc import Mapping
from typing import Any, NamedTuple

_STOPS = (
    *("<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>", "<|return|>", "<|call|>", "<|calls|>", "<|flush|>", "</s>"),
    *("<|endoftext|>", "<|end_of_text|>", "<end_of_turn>", "<end_of_utterance>", "<turn|>", "<|tool_response>"),
    *("<eos>", "<EOT>", "_<EOT>", "[EOT]", "[EOS]", "<｜end▁of▁sentence｜>", "[e~["),
)
# The tokens of fill-in-the-middle: the keys that declare each, and the spellings that stand in for them.
_FILLING = {
    (
        "fim_pre",
        "prefix",
    ): "<|fim_prefix|> <fim-prefix> <fim_prefix> <｜fim▁begin｜> <PRE> ▁<PRE> <|code_prefix|> <|prefix|>",
    (
        "fim_suf",
        "suffix",
    ): "<|fim_suffix|> <fim-suffix> <fim_suffix> <｜fim▁hole｜> <SUF> ▁<SUF> <|code_suffix|> <|suffix|>",
    (
        "fim_mid",
        "middle",
    ): "<|fim_middle|> <fim-middle> <fim_middle> <｜fim▁end｜> <MID> ▁<MID> <|code_middle|> <|middle|>",
}
_FILLING_STOPS = {
    ("fim_pad",): "<|fim_pad|> <fim-pad> <fim_pad> <PAD> [PAD]",
    ("fim_rep",): "<|fim_repo|> <|repo_name|> <fim-repo> <REPO> <reponame>",
    ("fim_sep",): "<|file_sep|>",
}
_HARMONY = ("<|channel|>", "<|message|>", "<|start|>", "<|constrain|>")


class Markers(NamedTuple):
    stops: tuple[int, ...]
    controls: frozenset[int]
    """Matched in text, whatever type the file gives them."""
    plain: frozenset[int]
    """Never matched."""


def markers(ids: Mapping[str, int], settings: Mapping[str, Any], eos: int | None) -> Markers:
    """`settings` are the keys under `tokenizer.ggml.`."""

    def declared(*keys: str) -> list[int]:
        values = (settings.get(f"{key}_token_id") for key in keys)
        return [value for value in values if isinstance(value, int) and 0 <= value < len(ids)]

    def spelt(*pieces: str) -> list[int]:
        return [ids[piece] for piece in pieces if piece in ids]

    guessed = {
        keys: spelt(*pieces.split())[:1] for keys, pieces in (_FILLING | _FILLING_STOPS).items() if not declared(*keys)
    }
    stops = [*([] if eos is None else [eos]), *declared("eot", "eom"), *sorted(spelt(*_STOPS))]
    stops += [token for keys in _FILLING_STOPS for token in declared(*keys) or guessed[keys]]
    names = {piece for piece in (*_STOPS, "<|plamo:eos|>") if ids.get(piece) in stops}
    # In Gemma 4 and PLaMo, `</s>` is the HTML tag. In gpt-oss and Solar, `<|end|>` ends one message of a longer reply.
    plain = spelt("</s>") if names & {"<|tool_response>", "<|plamo:eos|>"} else []
    goes_on = spelt("<|end|>") if names & {"<|call|>", "<|calls|>"} and names & {"<|return|>", "<|flush|>"} else []
    controls = {*spelt(*_STOPS, *_HARMONY), *(token for tokens in guessed.values() for token in tokens)}
    return Markers(
        tuple(token for token in dict.fromkeys(stops) if token not in (*plain, *goes_on)),
        frozenset(controls - {*plain}),
        frozenset(plain),
    )
