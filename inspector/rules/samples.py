"""Rows and templates for the rules' examples."""

from typing import Any

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BUILTIN_SIZE = 24_265
SPACE_AT_SEAM = {"prompt": "The sentiment of this comment is: ", "completion": "negative."}
CLEAN_SEAM = {"prompt": "The sentiment of this comment is:", "completion": " negative."}
# "Hi", then the answer " there" and the end token, in the built-in vocabulary's byte tokens and EOS.
PROMPT_IDS, ANSWER_IDS = [1, 78, 111], [38, 122, 110, 107, 120, 107, 2]
IDS, LABELS = [*PROMPT_IDS, *ANSWER_IDS], [-100] * len(PROMPT_IDS) + ANSWER_IDS
OTHER_IDS = [
    *(51, 494, 257, 9563, 1370, 618, 345, 761, 257, 9052, 326, 481, 407, 13819, 11, 290, 2198, 340, 5403),
    *(878, 345, 3774, 534, 3463, 284, 340, 13, 632, 318, 2562, 284, 1418, 494, 11, 772, 706, 340, 468),
    *(5281, 257, 3440, 13),
]
UNMARKED_PACKING = {"input_ids": IDS * 2, "labels": LABELS * 2}
# Two chats of "Hi" and "Yo" in the built-in format, cut into blocks of 20 ids.
_CHAT_IDS = [1, 4, 8163, 263, 304, 337, 5, 263, 4, 24262, 263, 321, 343, 5, 263]
_BLOCKS = [(_CHAT_IDS * 2)[:20], (_CHAT_IDS * 2)[20:]]
# The prompts "Hi" and "HiHi", each with its generation prompt.
_PROMPTS = [[*_CHAT_IDS[:11], 0, 0], [*_CHAT_IDS[:6], *_CHAT_IDS[4:11]]]
PROMPTS_PADDED_RIGHT = {"input_ids": _PROMPTS, "attention_mask": [[1] * 11 + [0] * 2, [1] * 13]}
WRAPPED_CHATS = {"input_ids": _BLOCKS, "labels": _BLOCKS, "position_ids": [[*range(15), *range(5)], [*range(5, 15)]]}


def chat(*contents: str, system: str | None = None) -> dict[str, Any]:
    """User and assistant turns, alternating."""
    turns = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(contents)]
    return {"messages": [{"role": "system", "content": system}, *turns] if system else turns}


def chatml(content: str = "{{ m.content }}", *, skip: str = "false", prompt: str = "<|im_start|>assistant\n") -> str:
    return (
        f"{{{{ bos_token }}}}{{% for m in messages if not ({skip}) %}}<|im_start|>{{{{ m.role }}}}\n"
        f"{content}<|im_end|>\n{{% endfor %}}{{% if add_generation_prompt %}}{prompt}{{% endif %}}"
    )


CHAT = chat("What is the capital of Peru?", "Lima.")
CHAT_WITH_SYSTEM = chat("What is the capital of Peru?", "Lima.", system="Be brief.")
SHAREGPT_PAIR = {
    "conversations": [{"from": "human", "value": "Name a knot."}],
    "chosen": {"from": "gpt", "value": "Bowline."},
    "rejected": {"from": "gpt", "value": "Rope."},
}
OLD_REWARD_TRAINER = {
    "recipe": "llama-factory@0.7.1",
    "max_length": 1024,
    "options": {"template": "cpm4", "stage": "reward"},
}
_TOOLS_TURN = "{% if tools is not none %}<|im_start|>system\nCall one of these: {{ tools }}<|im_end|>\n{% endif %}"
EMPTY_TOOLS_PASSED_ON = {"recipe": "trl@1.16.0", "template": chatml().replace("{% for", _TOOLS_TURN + "{% for")}
MASK_LOST_TO_KERNEL = {"recipe": "trl@0.19.1", "options": {"use_liger_kernel": True}}
PARTS_APART = {"tokenizer": "FacebookAI/xlm-roberta-base", "recipe": "collie"}
