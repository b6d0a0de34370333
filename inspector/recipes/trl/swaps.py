"""Under `assistant_only_loss`, TRL replaces each template that it knows with a training version of its own.

None of those is copied here. A `Swap` says how one differs: in the text that it writes, and in where it trains.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path

from inspector.core.example import Chat
from inspector.core.layout import Layout

_LETTERS = {"system": "s", "user": "u", "assistant": "a", "tool": "t"}
# A question, any tool calls with their results, and a reply. The last round may end anywhere.
_USUAL_ORDER = re.compile("s?(u(ct+)*a)*(u(ct+)*c?)?")


@dataclass(frozen=True)
class Swap:
    """Its texts are regular expressions."""

    header: str
    """What stands before a trained span."""
    closer: str
    """The span's last part, in which `EOS` stands for the end token."""
    opened: str | None = None
    """The untrained start of a reply, if the generation prompt opens the reasoning. None: the prompt's own text."""
    closed: str | None = None
    """The same, if the generation prompt has an empty block of reasoning."""
    edits: tuple[tuple[str, str], ...] = ()
    """Substitutions that make the shipped template write the text of the training version."""
    is_exact_with_tools: bool = True

    def template(self, shipped: str) -> str:
        return _edited(shipped, self.edits)

    def spans(self, layout: Layout, prompt: str, eos: str) -> Iterator[tuple[int, int]]:
        """`prompt` is any that the template ends with its generation prompt."""
        own, done = _template_text(layout), 0
        header, closer = re.compile(self.header), re.compile(self.closer.replace("EOS", re.escape(eos)))
        prefill = re.compile(self._prefill(header.split(prompt)[-1]), re.DOTALL)
        while opening := header.search(own, done):
            start = (prefill.match(layout.text, opening.end()) or opening).end()
            done = ending.end() if (ending := closer.search(own, start)) else len(own)
            yield start, done

    def _prefill(self, written: str) -> str:
        if "think>" not in written:
            return ""
        given = self.closed if "</think>" in written else self.opened
        return re.escape(written) if given is None else given

    def is_exact_for(self, chat: Chat) -> bool:
        turns = "".join("c" if m.fields.get("tool_calls") else _LETTERS.get(m.role, "?") for m in chat.messages)
        return bool(_USUAL_ORDER.fullmatch(turns)) and (self.is_exact_with_tools or "c" not in turns)


def _template_text(layout: Layout) -> str:
    """With the messages blanked, since they may quote a marker."""
    parts, done = [], 0
    for segment in layout.segments:
        parts += [layout.text[done : segment.start], "\0" * (segment.end - segment.start)]
        done = segment.end
    return "".join([*parts, layout.text[done:]])


@lru_cache(maxsize=32)
def _edited(template: str, edits: tuple[tuple[str, str], ...]) -> str:
    for pattern, replacement in edits:
        template = re.sub(pattern, replacement, template)
    return template


def _marker(*names: str) -> str:
    return rf"<\|(?:{'|'.join(names)})\|>"


_CHATML = Swap(r"<\|im_start\|>assistant\n", r"<\|im_end\|>\n")
_WHOLE_BLOCK = r"<think>\n.*?\n</think>\n\n"
_REASONS_IN_EVERY_TURN = (
    (r"if [^%]*loop\.index0 > ns\.last_query_index\)? ", "if true "),
    (r"if loop\.last or \(not loop\.last and reasoning_content\)", "if true"),
)
_QWEN3 = replace(_CHATML, opened=r"<think>\n(?:\n(?=</think>))?", closed=_WHOLE_BLOCK, edits=_REASONS_IN_EVERY_TURN)

_RESULTS_END = r"<｜tool▁outputs▁end｜>|<｜tool▁output▁end｜>(?!\n?<｜tool▁output)"
_KEEPS_REASONING = (r"if '</think>' in content", "if false")
_ARGUMENTS_AS_JSON = (r"(\['arguments'\])", r"\1 | tojson")
_DEEPSEEK = Swap(
    rf"<｜Assistant｜>|(?:{_RESULTS_END})(?!<｜User｜>|<｜Assistant｜>|$)",
    r"<｜end▁of▁sentence｜>",
    edits=(_KEEPS_REASONING,),
    is_exact_with_tools=False,
)
_DEEPSEEK_V3 = replace(_DEEPSEEK, edits=(_KEEPS_REASONING, _ARGUMENTS_AS_JSON))
_DEEPSEEK_V3_1 = replace(
    _DEEPSEEK_V3,
    header=_DEEPSEEK.header.replace("<｜Assistant｜>|", "<｜Assistant｜>(?:<think></think>|</?think>)?|", 1),
    edits=(*_DEEPSEEK_V3.edits, (r"message\['prefix'\] is defined and message\['prefix'\] and ", "")),
    is_exact_with_tools=True,
)
_DEEPSEEK_V4 = Swap(r"<｜Assistant｜></?think>", r"<｜end▁of▁sentence｜>")
_RESULTS_START_NO_TURN = (
    r'if m\.role == "user" or \(',
    'if m.role == "user" and (not m.content_blocks or m.content_blocks | rejectattr("type", "eq", "tool_result") '
    "| list) or (",
)

_EMPTY_THOUGHT = r"<\|channel>thought\n<channel\|>"
_GEMMA4 = Swap(
    rf"<\|turn>model\n(?:{_EMPTY_THOUGHT})?|<tool_response\|>(?!<\|tool_response>|<\|turn>|$)",
    r"(?=<\|turn>)|<\|tool_response>",
)
_WRITES_EMPTY_THOUGHT = (
    r"(?s)(\{\{- '<\|channel>thought\\n' \+ thinking_text.*?\}\})",
    r"\1{%- elif role == 'model' and not (enable_thinking or continue_same_model_turn) "
    r"and loop.index0 > ns_turn.last_user_idx -%}{{- '<|channel>thought\\n<channel|>' -}}",
)

_CLOSES_LAST_REPLY = (
    r"(?s)\A(.*?)\n?\Z",
    r"\1{%- if messages[-1].role == 'assistant' %}"
    "{{- '<|observation|>' if messages[-1].tool_calls else '<|user|>' }}{%- endif %}",
)
_GLM = Swap(
    _marker("assistant"),
    _marker("user", "observation", "system"),
    closed=r"\n?(?:<think>.*?)?</think>",
    edits=(_CLOSES_LAST_REPLY,),
)
_PHI3 = Swap(r"<\|assistant\|>\n?", r"<\|end\|>\n?(?:EOS\Z)?", is_exact_with_tools=False)

# By the start of a template's name in TRL. The longest match counts.
_SWAPS = {
    **dict.fromkeys(("lfm2", "qwen2", "qwen3_coder", "qwen3_instruct_2507", "qwen3_vl", "smollm2"), _CHATML),
    **dict.fromkeys(("qwen3", "qwen3_instruct_2507_v2"), _QWEN3),
    **dict.fromkeys(("idefics", "smolvlm"), Swap(r"(?m:^)Assistant:|(?<=>)Assistant:", r"<end_of_utterance>\n")),
    "cohere": Swap(_marker("CHATBOT_TOKEN"), _marker("END_OF_TURN_TOKEN")),
    "cohere2": Swap(_marker("START_RESPONSE"), _marker("END_OF_TURN_TOKEN"), is_exact_with_tools=False),
    "deepseek_r1": _DEEPSEEK,
    "deepseekv3": _DEEPSEEK_V3,
    "deepseekv3_v3": replace(_DEEPSEEK, edits=()),
    "deepseekv3_v4": replace(_DEEPSEEK, edits=(_ARGUMENTS_AS_JSON,)),
    **dict.fromkeys(("deepseekv3_v5", "deepseekv3_v6"), _DEEPSEEK_V3_1),
    "deepseekv4_1_flash": replace(_DEEPSEEK_V4, edits=(_RESULTS_START_NO_TURN,)),
    "deepseekv4_1_flash_1017": _DEEPSEEK_V4,
    "gemma": Swap(r"<start_of_turn>model\n", r"<end_of_turn>\n"),
    **dict.fromkeys(("diffusion_gemma", "gemma4"), _GEMMA4),
    "gemma4_v5": replace(_GEMMA4, is_exact_with_tools=False),
    **dict.fromkeys(("gemma4_v7", "gemma4_v8", "gemma4_v9"), replace(_GEMMA4, edits=(_WRITES_EMPTY_THOUGHT,))),
    "gemma4_v10": replace(_GEMMA4, edits=(_WRITES_EMPTY_THOUGHT,), is_exact_with_tools=False),
    "glm": _GLM,
    "gptoss": Swap(r"<\|start\|>assistant", rf"{_marker('end', 'return', 'call')}(?!<\|start\|>assistant)"),
    "inkling": Swap(_marker("message_model"), _marker("content_model_end_sampling")),
    "laguna": Swap(r"<assistant>\n?", r"</assistant>\n", closed=r"(?:<think>.*?)?</think>"),
    "llama3": Swap(r"<\|start_header_id\|>assistant<\|end_header_id\|>\n\n", _marker("eot_id", "eom_id")),
    "llava_next": Swap(r"\[/INST\]", "</s>"),
    "mistral": Swap(r"(?:\[/INST\]|\[/TOOL_RESULTS\])(?! ?\[INST\]|\[TOOL_RESULTS\])", "EOS|</s>"),
    "muse": Swap(r"<\|start\|>assistant", _marker("eot")),
    "nemotron": _CHATML,
    "olmo3_instruct": replace(_CHATML, edits=((r"if not loop\.last(?= -%\}\s*\{\{- '<\|im_end)", "if true"),)),
    "olmo3_think": replace(_CHATML, closer=r"<\|im_end\|>\n|EOS\Z"),
    "phi": _PHI3,
    "phi4": Swap(r"<\|im_start\|>assistant<\|im_sep\|>", _marker("im_end")),
    "phi4_mini": _PHI3,
}


def swap_for(template: str) -> Swap | None:
    """In the newest release, to which a last line break makes no difference."""
    name = _known("newest").get(digest(template.removesuffix("\n")))
    return None if name is None else _SWAPS[max(filter(name.startswith, _SWAPS), key=len)]


def name_in_1_16(template: str) -> str | None:
    return _known("1.16").get(digest(template))


def digest(template: str) -> str:
    return hashlib.sha256(template.encode(errors="replace")).hexdigest()


@cache
def _known(release: str) -> dict[str, str]:
    return dict(json.loads(Path(__file__).with_name("known_templates.json").read_bytes())[release])
