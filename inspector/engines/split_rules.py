"""How BPE families cut text into words before merging. Each pattern cuts what the one before it left.

For a GGUF, what counts is how llama.cpp cuts. Its regex engine knows neither cases of letters beyond ASCII nor spaces
beyond ASCII as members of a range, so some rules differ from the ones that the models were trained with.
"""

from dataclasses import dataclass
from typing import Literal

_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_ASCII_CONTRACTION = r"(?:'[sStTmMdD]|'[rRvV][eE]|'[lL][lL])"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_MARKED = r"[\p{L}\p{M}]"
_SIGN = r"[^\s\p{L}\p{N}]"
_SIGNS, _PATH_SIGNS = rf" ?{_SIGN}+[\r\n]*", rf" ?{_SIGN}+[\r\n/]*"
_BLANKS = r"\s+(?!\S)|\s+"
_SPACES = rf"\s*[\r\n]+|{_BLANKS}"
_DIGIT, _DIGIT_TRIPLES, _DIGITS = r"\p{N}", r"\p{N}{1,3}", r"\p{N}+"
# Cuts after digits only, so that what precedes a number stays with its first group.
_THOUSANDS = r"(?<=\p{N})(?=(?:\p{N}{3})*(?!\p{N}))"
_LINES = r"\n+"
_HAN_AND_HANGUL = r"[\x{0800}-\x{9FA5}\x{AC00}-\x{D7FF}&&\S]+"
_HAN_AND_KANA = r"[\x{4E00}-\x{9FA5}\x{3040}-\x{30FF}]+"


def _words(digits: str, *, signs: str = _SIGNS, spaces: str = _SPACES, contraction: str = _ASCII_CONTRACTION) -> str:
    return rf"{contraction}|{_LEAD}\p{{L}}+|{digits}|{signs}|{spaces}"


def _cased_words(upper: str, lower: str, digits: str, ending: str = "") -> str:
    return f"{_LEAD}{upper}*{lower}+{ending}|{_LEAD}{upper}+{lower}*{ending}|{digits}|{_PATH_SIGNS}|{_SPACES}"


def _ascii_cased_words(letter: str, digits: str, ending: str = "") -> str:
    return _cased_words(f"[{letter}&&[^a-z]]", f"[{letter}&&[^A-Z]]", digits, ending)


def _uncased_words(digits: str) -> str:
    return f"{_LEAD}{_MARKED}+{_ASCII_CONTRACTION}?|{digits}|{_PATH_SIGNS}|{_SPACES}"


def _deepseek_words(rest: str = rf"[\r\n]*|{_SPACES}") -> str:
    return r"[!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+" + rest


# As their makers wrote them.
GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
LLAMA3 = _words(_DIGIT_TRIPLES, contraction=_CONTRACTION)
QWEN2 = _words(_DIGIT, contraction=_CONTRACTION)
GPT4O = _cased_words(
    r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]", _DIGIT_TRIPLES, _CONTRACTION + "?"
)

_LLAMA3, _QWEN2 = _words(_DIGIT_TRIPLES), _words(_DIGIT)
_QWEN35 = rf"{_ASCII_CONTRACTION}|{_LEAD}{_MARKED}+|\p{{N}}| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*|{_SPACES}"
_BLOOM = r" ?[^(\s|.,!?…。，、।۔،)]+"
_DEEPSEEK_LLM = (
    r"[\r\n]",
    r"\s?[\p{Lu}\p{Ll}\p{Lt}&&[^\x{10D0}-\x{10FF}\x{16E40}-\x{16E7F}\x{1D400}-\x{1D7FF}]]+",
    r"\s?[!-/:-~\x{FF01}-\x{FF0F}\x{FF1A}-\x{FF5E}\x{2018}-\x{201F}\x{3001}\x{3002}]+",
    r"\s+\z",
    _HAN_AND_HANGUL,
    _DIGITS,
)
_JAIS2_SPACES = "|".join(
    [r"\s*[\r\n]+", *(rf"\s{{{2**power}}}(?!\S)" for power in range(9, 1, -1)), r"\s{1,2}(?!\S)|\s"]
)
_YOUTU_SCRIPTS = (
    r"[\x{AC00}-\x{D7A3}\x{3131}-\x{318E}]+|[！…“”‘’—：；，\x{3001}-\x{303F}\x{FE30}-\x{FE4F}]+|[\x{3105}-\x{312F}]+|"
    + _HAN_AND_KANA
)
_AFMOE_SCRIPTS = (
    r"[\x{4E00}-\x{9FFF}\x{3400}-\x{4DBF}\x{8C48}-\x{FAFF}\x{3040}-\x{30FF}\x{FF65}-\x{FF9F}\x{2F00}-\x{2FDF}"
    r"\x{0E40}-\x{0EFF}\x{1780}-\x{17FF}\x{1000}-\x{109F}\x{AA60}-\x{AA7F}\x{A9E0}-\x{A9FF}\x{AC00}-\x{D7AF}"
    r"\x{1100}-\x{11FF}]+"
)
_KIMI_HAN = (
    r"\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF}\x{20000}-\x{2A6DF}\x{2A700}-\x{2EBEF}\x{2F800}-\x{2FA1F}"
)
_KIMI = rf"[{_KIMI_HAN}]+|{_LEAD}[\p{{L}}&&[^{_KIMI_HAN}]]+{_ASCII_CONTRACTION}?|{_DIGIT_TRIPLES}|{_SIGNS}|{_SPACES}"
_PHRASE = r"(?:\p{L}\p{M}*(?: \p{L}\p{M}*)*)+"
_EXAONE_MOE = rf"{_ASCII_CONTRACTION}|{_LEAD}{_PHRASE}|\p{{N}}| ?{_SIGN}+[\r\n/]?|\s*[\r\n]|{_BLANKS}"
_CHAMELEON = ("<sentinel:[0-9]+>", "IMGIMG[A-I]{1,4}Z", r"[\t\n]| {4}| {2}", _DIGIT, r"[\p{P}!-/:-@\[-`{-~]", GPT2)


@dataclass(frozen=True)
class SplitRule:
    patterns: tuple[str, ...]
    takes_whole_words: bool = False
    """A word that is in the vocabulary is looked up, not merged."""
    adds_bos: bool | Literal["always"] = False
    """Where the file does not say; or whatever it says."""
    spelling: Literal["bytes", "word starts", "as written"] = "bytes"
    """Of the pieces: a letter for each byte, or the text itself, with `▁` for a space or without."""


_FAMILIES = {
    (
        "gpt-2 phi-2 mpt olmo jais gigachat modern-bert roberta-bpe exaone4 trillion granite-docling mellum a.x-4.0 "
        "jina-es jina-de jina-v1-en jina-v2-es jina-v2-de jina-v2-code"
    ): SplitRule((GPT2,)),
    "starcoder refact command-r smollm codeshell exaone minerva-7b mellum2": SplitRule((_DIGIT, GPT2)),
    "llama3 llama-v3 llama-bpe falcon3 falcon-h1 pixtral midm-2.0 lfm2 jina-v5-nano": SplitRule(
        (_LLAMA3,), takes_whole_words=True, adds_bos=True
    ),
    "dbrx smaug-bpe chatglm-bpe": SplitRule((_LLAMA3,)),
    "glm4 glm5": SplitRule((_LLAMA3,), takes_whole_words=True),
    "jais-2": SplitRule((_words(_DIGIT_TRIPLES, spaces=_JAIS2_SPACES),)),
    "minicpm5": SplitRule((_DIGIT_TRIPLES, _words(_DIGITS)), takes_whole_words=True),
    "qwen2 deepseek-r1-qwen kormo f2llmv2 stablelm2 hunyuan megrez solar-open grok-2": SplitRule((_QWEN2,)),
    "qwen35": SplitRule((_QWEN35,)),
    "bailingmoe bailingmoe2 llada-moe": SplitRule((_words(_DIGIT, spaces=rf"\s*[\r\n]|{_BLANKS}"),)),
    "seed-coder": SplitRule((_words(_DIGIT, signs=f" ?{_SIGN}+"),)),
    "ufakzeka": SplitRule((_QWEN2.removeprefix(f"{_ASCII_CONTRACTION}|"),)),
    "laguna": SplitRule((_LINES, _QWEN2)),
    "exaone-moe": SplitRule((_EXAONE_MOE,)),
    "deepseek-llm": SplitRule(_DEEPSEEK_LLM),
    "deepseek-coder": SplitRule((r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", _HAN_AND_HANGUL, _DIGIT)),
    "deepseek-v3 hunyuan-dense hy_v4 joyai-llm": SplitRule((_DIGIT_TRIPLES, _HAN_AND_KANA, _deepseek_words())),
    "spark2_5": SplitRule((_DIGIT_TRIPLES, _HAN_AND_KANA, _deepseek_words(rf"|[\r\n]|{_BLANKS}"), _DIGIT)),
    "afmoe": SplitRule((_THOUSANDS, _AFMOE_SCRIPTS, _deepseek_words())),
    "tekken": SplitRule((_ascii_cased_words(r"\p{L}", _DIGIT),), takes_whole_words=True, adds_bos=True),
    "gpt-4o llama4 kanana2 talkie minimax-m2": SplitRule(
        (_ascii_cased_words(r"\p{L}", _DIGIT_TRIPLES, f"{_ASCII_CONTRACTION}?"),)
    ),
    "granite-embed-multi-97m": SplitRule(
        (_ascii_cased_words(r"\p{L}\p{M}", _DIGIT_TRIPLES, f"{_ASCII_CONTRACTION}?"),), takes_whole_words=True
    ),
    "tiny_aya cohere2moe": SplitRule((_THOUSANDS, _uncased_words(_DIGIT_TRIPLES))),
    "youtu": SplitRule((_YOUTU_SCRIPTS, _uncased_words(_DIGIT)), takes_whole_words=True),
    "kimi-k2": SplitRule((_KIMI,)),
    "superbpe": SplitRule((_DIGITS, "(?=(?:[0-9]{3})+(?![0-9]))")),
    "chameleon": SplitRule(_CHAMELEON, adds_bos=True),
    "falcon": SplitRule((r"[\p{P}$+<=>^~|`]+", GPT2, "[0-9]{3}")),
    "bloom poro-chat gpt3-finnish": SplitRule((_BLOOM,)),
    "viking": SplitRule((_BLOOM, _DIGIT)),
    "gemma4 granite-embed-multi-311m": SplitRule((_LINES,), adds_bos="always", spelling="word starts"),
    "sarvam-moe": SplitRule((_LINES,), spelling="word starts"),
    "whitespace": SplitRule((r"\S+",), spelling="as written"),
    "default": SplitRule((r"[\p{P}$+<=>^~|]+", GPT2, _DIGITS, "[0-9]{3}")),
}
GGUF_RULES = {name: rule for names, rule in _FAMILIES.items() for name in names.split()}
"""By the value of `tokenizer.ggml.pre`."""
