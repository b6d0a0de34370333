"""Writes the data that the recipes take from the pinned wheels: python -m scripts.extract_trainer_data"""

import json
import re
from pathlib import Path
from typing import Any

from inspector.recipes.trl.swaps import digest
from scripts.trainer_wheels import llama_factory, unpacked, version_of

RECIPES = Path(__file__).parent.parent / "inspector" / "recipes"
_PARTS = ("prefix", "system", "user", "assistant", "function", "observation")
_KINDS = {
    "Template": "plain",
    "Llama2Template": "system-in-user",
    "ReasoningTemplate": "reasoning",
    "Glm47ReasoningTemplate": "reasoning",
}


def llama_factory_formats() -> dict[str, Any]:
    tools = vars(llama_factory("tool_utils"))
    return {
        "source": f"LLaMA-Factory {version_of('llamafactory')}, Apache-2.0; see NOTICE.md",
        "tool_prompts": {
            name.removesuffix("_TOOL_PROMPT").lower(): text
            for name, text in tools.items()
            if name.endswith("_TOOL_PROMPT")
        },
        "formats": {name: _format(template) for name, template in llama_factory("template").TEMPLATES.items()},
    }


def _format(template: Any) -> dict[str, Any]:
    def slots(part: str) -> list[Any]:
        written = getattr(template, f"format_{part}").slots
        return [{"special": min(slot)} if isinstance(slot, set) else slot for slot in written]

    return {
        "kind": _KINDS[type(template).__name__],
        "slots": {part: slots(part) for part in (*_PARTS, *["tools"] * bool(slots("tools")))},
        "default_system": template.default_system,
        "stop_words": template.stop_words,
        "replace_eos": template.replace_eos,
        "replaces_template": template.replace_jinja_template,
        "efficient_eos": template.efficient_eos,
        "thought_words": list(template.thought_words),
        "empty_thought": template.add_thought(),
        "preserve_thinking": template.preserve_thinking,
        "tool_call_words": list(template.tool_call_words),
        "tool_format": template.format_tools.tool_format,
        "call_format": template.format_function.tool_format,
        "multimodal": template.mm_plugin.name != "base",
    }


def _swapped_by_trl(version: str | None = None) -> dict[str, str]:
    """By name, each template for which TRL has a training version."""
    root = unpacked("trl", version)
    source = (root / "chat_template_utils.py").read_text(encoding="utf-8")
    files = dict(re.findall(r'(\w+) = \(\s*_CHAT_TEMPLATES_DIR / "([\w.]+)\.jinja"', source))
    swapped = re.findall(r"if chat_template == (\w+):\s+return \w+_training_chat_template", source)
    return {files[n]: (root / "chat_templates" / f"{files[n]}.jinja").read_text(encoding="utf-8") for n in swapped}


def trl_known_templates() -> dict[str, Any]:
    """Their names by SHA-256. No template is copied."""
    return {
        "source": f"TRL {version_of('trl')} and 1.16.0",
        "newest": {digest(text.removesuffix("\n")): name for name, text in _swapped_by_trl().items()},
        "1.16": {digest(text): name for name, text in _swapped_by_trl("1.16.0").items()},
    }


def axolotl_known_templates() -> dict[str, Any]:
    """The SHA-256 of each named template."""
    files = sorted((unpacked("axolotl") / "utils/chat_templates/templates").glob("*.jinja"))
    known = {file.stem: digest(file.read_text(encoding="utf-8").removesuffix("\n")) for file in files}
    return {"source": f"Axolotl {version_of('axolotl')}", "templates": known}


EXTRACTED = {
    RECIPES / "axolotl" / "known_templates.json": axolotl_known_templates,
    RECIPES / "llama_factory" / "formats.json": llama_factory_formats,
    RECIPES / "trl" / "known_templates.json": trl_known_templates,
}


def _one_entry_a_line(data: dict[str, Any]) -> str:
    def written(value: Any) -> str:
        if not isinstance(value, dict):
            return json.dumps(value)
        lines = [f"  {json.dumps(key)}: {json.dumps(entry, ensure_ascii=False)}" for key, entry in value.items()]
        return "{\n" + ",\n".join(lines) + "\n }"

    return "{\n" + ",\n".join(f" {json.dumps(key)}: {written(value)}" for key, value in data.items()) + "\n}\n"


if __name__ == "__main__":
    for path, extract in EXTRACTED.items():
        path.write_text(_one_entry_a_line(extract()), encoding="utf-8")
