"""Recognises control markers and chat formats by their spelling."""

import re

# Not [INST], <<SYS>> or ### headings: formats that use those mean them as plain text.
MARKER_SHAPE = re.compile(
    r"<[|｜]/?\w[^\s<>]{0,60}?[|｜]>|\[\|\w{1,30}\|\]|<\|\w{1,30}>|<\w{1,30}\|>|\[[gs]MASK\]|</?s>|<(?:bos|eos|sop|eop)>"
    r"|<(?:start|end|begin)_of_\w{1,30}>|<reserved_\d+>|<extra_id_\d+>|<SPECIAL_\d+>|<seed:\w+>"
)
MEDIA_TAG = re.compile("image|img|vision|video|audio", re.IGNORECASE)
REASONING_TAGS = (
    *(("<think>", "</think>"), ("[THINK]", "[/THINK]"), ("<seed:think>", "</seed:think>")),
    *(("<|channel>thought", "<channel|>"), ("<|START_THINKING|>", "<|END_THINKING|>")),
)
REASONING_TAG = re.compile("|".join(re.escape(tag) for pair in REASONING_TAGS for tag in pair))

# The first whose every sign is there names the format.
_FAMILIES = {
    "Llama 3": ("<|start_header_id|>",),
    "Llama 4": ("<|header_start|>",),
    "Phi-4": ("<|im_start|>", "<|im_sep|>"),
    "ChatML": ("<|im_start|>",),
    "Gemma": ("<start_of_turn>",),
    "Harmony": ("<|start|>", "<|message|>"),
    "DeepSeek": ("<｜User｜>",),
    "Command R": ("<|START_OF_TURN_TOKEN|>",),
    "Granite": ("<|start_of_role|>",),
    "GLM": ("[gMASK]",),
    "Phi-3 or Zephyr": ("<|assistant|>",),
    "Llama 2 or Mistral": ("[INST]", "[/INST]"),
    "Alpaca": ("### Instruction:", "### Response:"),
    "Vicuna": ("USER:", "ASSISTANT:"),
}


def family(text: str) -> str | None:
    """The chat format of a template's source or of a rendering."""
    return next((name for name, signs in _FAMILIES.items() if all(sign in text for sign in signs)), None)
