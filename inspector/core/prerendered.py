"""Reads turns back out of text that some chat template has already rendered."""

import re

_ROLE = r"(?P<role>system|user|human|assistant|model|gpt)"
_HEADERS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"<\|im_start\|>{_ROLE}(?:\n|<\|im_sep\|>|$)",
        rf"<\|(?:start_header_id|header_start)\|>{_ROLE}<\|(?:end_header_id|header_end)\|>\n{{0,2}}",
        rf"<start_of_turn>{_ROLE}(?:\n|$)",
        rf"<\|start_of_role\|>{_ROLE}<\|end_of_role\|>",
        rf"<\|start\|>{_ROLE}(?:<\|channel\|>final)?(?:<\|message\|>|$)",
        r"<\|START_OF_TURN_TOKEN\|><\|(?P<role>system|user|chatbot)_TOKEN\|>",
        rf"<[|｜]{_ROLE}[|｜]>\n?",
        r"(?-i:\[(?P<role>/?INST)\]) ?",
        r"(?m:^)### (?P<role>Instruction|Response|Human|User|Assistant):\s?",
    )
]
_ROLES = {
    **dict.fromkeys(("user", "human", "inst", "instruction"), "user"),
    **dict.fromkeys(("assistant", "model", "gpt", "chatbot", "/inst", "response"), "assistant"),
    "system": "system",
}
_OPENING = re.compile(r"\s*(?:<s>|<bos>|<BOS_TOKEN>|<\|begin_of_text\|>|<｜begin▁of▁sentence｜>|\[gMASK\]<sop>)?\s*")
_PREAMBLE = re.compile(r"Below is an instruction that describes a task[^\n]*\s*")
CLOSER = re.compile(
    r"<\|(?:im_end|eot_id|eom_id|eot|end|return|endoftext|end_of_text|end_of_turn|END_OF_TURN_TOKEN)\|>"
    r"|<end_of_turn>|<turn\|>|<eos>|</s>|<｜end▁of▁sentence｜>"
)
CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]+`", re.DOTALL)
"""What a message quotes as code."""


def rendered_turns(text: str) -> list[tuple[str, str]] | None:
    """Each turn's role and content, if the text opens with a header. A last header with no text is left out.

    rendered_turns("<s>[INST] Hi [/INST]") == [("user", "Hi")]
    """
    opening = _OPENING.match(text)
    start = opening.end() if opening else 0
    start = preamble.end() if (preamble := _PREAMBLE.match(text, start)) else start
    pattern = next((pattern for pattern in _HEADERS if pattern.match(text, start)), None)
    headers = [*pattern.finditer(text, start)] if pattern else []
    # One header and no closer is as likely to be a question about that header.
    if not headers or (len(headers) == 1 and not CLOSER.search(text[-40:])):
        return None
    ends = [*(header.start() for header in headers[1:]), len(text)]
    turns = [
        (_ROLES[h["role"].lower()], without_closers(text[h.end() : end])) for h, end in zip(headers, ends, strict=True)
    ]
    if any(CLOSER.search(content) for _, content in turns):
        return None
    return turns if turns[-1][1] else turns[:-1]


def goes_on_at(text: str) -> int | None:
    """Where a closer is followed by a further turn's header, outside any quoted code."""
    quoted = [range(*code.span()) for code in CODE.finditer(text)]
    for closer in CLOSER.finditer(text):
        after = _OPENING.match(text, closer.end())
        is_turn = after and any(pattern.match(text, after.end()) for pattern in _HEADERS)
        if is_turn and not any(closer.start() in span for span in quoted):
            return closer.start()
    return None


def trailing_closer(text: str) -> int | None:
    """One that stands after the text's last sentence, and not as a word of it."""
    last = [*CLOSER.finditer(text, max(len(text.rstrip()) - 40, 0))]
    if not last or text[last[-1].end() :].strip() or (last[-1][0] == "</s>" and "<s>" in text.lstrip()[1:]):
        return None
    before = text[: last[0].start()]
    is_word = before.endswith((" ", "`", "'", '"')) and not before.rstrip(" `'\"").endswith((".", "!", "?", "。"))
    is_quoted = before.count("```") % 2 or before.rstrip().endswith(":")
    return None if is_word or is_quoted or not before.strip() else last[0].start()


def without_closers(text: str) -> str:
    """Also without the whitespace and the next round's start token around them."""
    kept = text.rstrip().removesuffix("<s>").rstrip()
    while (last := [*CLOSER.finditer(kept, max(len(kept) - 40, 0))][-1:]) and last[0].end() == len(kept):
        kept = kept[: last[0].start()].rstrip()
    return kept
