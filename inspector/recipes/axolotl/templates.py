"""The templates that a config names with `chat_template`. The short formats are written out here."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from inspector.core.batch import Unread
from inspector.core.case import Lane, Overrides
from inspector.core.controls import with_template
from inspector.core.errors import InspectorError, unknown_name
from inspector.recipes.trl.swaps import digest
from inspector.templates.lane_tokenizer import LaneTokenizer

_FALLBACK = "tokenizer_default_fallback_"
_TEXT, _TRIMMED = "message.content", "message.content | trim"
_ALTERNATES = (
    "{% if (message.role == 'user') == (loop.index0 is odd) %}"
    "{{ raise_exception('The roles must alternate between user and assistant') }}{% endif %}"
)


def _jinja(start: str, turns: Mapping[str, str], prompt: str, *, first: str = "", messages: str = "messages") -> str:
    """Takes expressions. The turn `*` is for every other role. `first` is Jinja that precedes each turn."""
    branches = "".join(f"({text}) if message.role == '{role}' else " for role, text in turns.items() if role != "*")
    loop = f"{{% for message in {messages} %}}{first}{{{{ {branches}{turns.get('*', repr(''))} }}}}{{% endfor %}}"
    return f"{{{{ {start} }}}}{loop}{{{{ {prompt} if add_generation_prompt }}}}"


def _gemma(system: str) -> str:
    def turn(role: str) -> str:
        return rf"'<start_of_turn>' + {role} + '\n' + ({system} if loop.first else '') + {_TRIMMED} + '<end_of_turn>\n'"

    turns = {"assistant": turn("'model'"), "*": turn("message.role")}
    return _jinja("bos_token", turns, r"'<start_of_turn>model\n'", first=_ALTERNATES, messages="messages[skipped:]")


_PHI = {role: rf"'<|{role}|>\n' + {_TEXT} + '<|end|>\n'" for role in ("system", "user", "assistant")}
WRITTEN_OUT = {
    "alpaca": _jinja(
        "bos_token",
        {
            "system": f"{_TEXT} if loop.first else ''",
            "user": rf"'### Instruction:\n' + {_TEXT}",
            "assistant": rf"'### Response:\n' + {_TEXT} + eos_token",
        },
        r"'\n\n### Response:\n'",
        first=r"{{ '\n\n' if not loop.first }}",
    ),
    "chatml": _jinja(
        "''", {"*": rf"'<|im_start|>' + message.role + '\n' + {_TEXT} + '<|im_end|>\n'"}, r"'<|im_start|>assistant\n'"
    ),
    "deepseek_v2": _jinja(
        "bos_token",
        {
            "system": rf"{_TEXT} + '\n\n'",
            "user": f"'<｜User｜>' + {_TEXT}",
            "assistant": f"'<｜Assistant｜>' + {_TEXT} + eos_token",
        },
        "'<｜Assistant｜>'",
    ),
    "exaone": _jinja(
        r"'[|system|][|endofturn|]\n' if messages[0].role != 'system'",
        {"user": rf"'[|user|]' + {_TEXT} + '\n'", "*": rf"'[|' + message.role + '|]' + {_TEXT} + '[|endofturn|]\n'"},
        "'[|assistant|]'",
    ),
    "gemma": "{% set skipped = 0 %}" + _gemma("''"),
    "gemma3": "{% set skipped = (messages[0].role == 'system') | int %}"
    + _gemma(r"(messages[0].content + '\n\n' if skipped else '')"),
    "llama3": _jinja(
        "bos_token",
        {"*": rf"'<|start_header_id|>' + message.role + '<|end_header_id|>\n\n' + {_TRIMMED} + '<|eot_id|>'"},
        r"'<|start_header_id|>assistant<|end_header_id|>\n\n'",
    ),
    "phi_3": _jinja(
        "bos_token",
        {**_PHI, "user": rf"{_PHI['user']} + '<|assistant|>\n'", "assistant": rf"{_TEXT} + '<|end|>\n'"},
        "''",
    ),
    "phi_35": _jinja("''", {**_PHI, "system": f"{_PHI['system']} if {_TEXT} else ''"}, r"'<|assistant|>\n'"),
}


def is_modelled(name: str) -> bool:
    """Whatever the tokenizer."""
    return name in ("jinja", "tokenizer_default") or name.removeprefix(_FALLBACK) in WRITTEN_OUT


def in_lane(tokenizer: LaneTokenizer, lane: Lane) -> LaneTokenizer:
    """The same engine under other settings."""
    copy = tokenizer.changed(Overrides())
    copy.lane = lane
    return copy


def with_named_template(tokenizer: LaneTokenizer, name: str | None) -> tuple[LaneTokenizer, list[Unread]]:
    """The lane's own template counts as the named one."""
    shipped = tokenizer.shipped_template()
    if tokenizer.lane.template is not None or name is None or name == "tokenizer_default":
        return tokenizer, []
    if shipped is not None and name.startswith(_FALLBACK):
        return tokenizer, []
    if (name := name.removeprefix(_FALLBACK)) in WRITTEN_OUT:
        return in_lane(tokenizer, tokenizer.lane.model_copy(update={"template": WRITTEN_OUT[name]})), []
    if name != "jinja" and name not in _digests():
        raise InspectorError(unknown_name("chat_template of Axolotl", name, _digests()))
    file = "your chat_template_jinja" if name == "jinja" else f"axolotl/utils/chat_templates/templates/{name}.jinja"
    advice = f"Give {file} {with_template()}, or measure the run with `inspector run`."
    if shipped is None:
        raise InspectorError(f"Axolotl's template {name} is not modelled, and the tokenizer has none. {advice}")
    if digest(shipped.removesuffix("\n")) == _digests().get(name):
        return tokenizer, []
    message = (
        f"Axolotl trains with its own template {name}, which the inspector does not have. The row is shown with the "
        "tokenizer's template, and may differ from what is trained."
    )
    return tokenizer, [Unread("the config's chat template is not modelled", message, advice, kind="template")]


@cache
def _digests() -> dict[str, str]:
    return dict(json.loads(Path(__file__).with_name("known_templates.json").read_bytes())["templates"])
