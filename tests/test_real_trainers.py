"""Our recipes against the trainers' own functions, on seeded random rows, limits and options.

INSPECTOR_TRAINERS="trl==1.21.0" tries another release, and INSPECTOR_ROUNDS=20 runs 20 times as many rows.
"""

import json
import os
import random
from collections import Counter
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace

import pytest

import inspector
from inspector.core.access import LOCAL
from inspector.core.case import Lane, parse_lane
from inspector.core.errors import InspectorError
from inspector.core.fields import value_at
from inspector.core.markers import MARKER_SHAPE
from inspector.inputs.rows import read_example
from inspector.pipeline.lanes import built
from inspector.recipes.axolotl.templates import WRITTEN_OUT
from inspector.recipes.llama_factory.entries import OPENAI_TAGS
from inspector.recipes.llama_factory.formats import formats
from inspector.recipes.llama_factory.tools import TOOL_FORMATS
from inspector.recipes.trl.swaps import swap_for
from inspector.recipes.unsloth.detection import detected
from inspector.templates.lane_tokenizer import LaneTokenizer
from scripts.extract_trainer_data import EXTRACTED, RECIPES
from scripts.trainer_wheels import llama_factory, unpacked
from tests import real_trainers
from tests.support import GPT2, SMOL, chat

pytestmark = pytest.mark.usefixtures("shared", "hub")

KNOWN_TO_TRL = json.loads((RECIPES / "trl" / "known_templates.json").read_bytes())["newest"]
ROUNDS = int(os.environ.get("INSPECTOR_ROUNDS", "1"))
QWEN, LLAMA, MISTRAL = (f"data/tokenizers/{name}" for name in ("qwen2", "llama2", "mistral"))
CHAT_TOKENIZERS = [SMOL, QWEN, LLAMA, MISTRAL]
WORDS = [
    *("Yes", " the", " soup", "night", "noon", ".", ": ", " ", "  ", "\n", "\n\n", "42", '"', "(", "早上好", "🦜"),
    *(" é", "def f(x):\n    return x", "<|im_end|>", "</s>", "[[", "zz", "{{content}}", "assistant"),
]
THOUGHTS = ["<think>\nhm\n</think>\n\n", "<think>hm</think>", "</think>", "\n<think>\na\n</think>\n\n\n"]
SCHEMA = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "description": "Où", "enum": ["Oslo", "北京"]},
        "days": {"type": "array", "items": {"type": "integer"}},
    },
    "required": ["city"],
}
TOOLS = [
    {"name": "weather", "description": "The forecast", "parameters": SCHEMA},
    {"type": "function", "function": {"name": "now", "parameters": {"type": "object", "properties": {}}}},
]
CALLS = [
    {"name": "weather", "arguments": {"days": [1, 2.5], "city": "北京", "more": {"b": True, "a": None}}},
    {"name": "now", "arguments": {}},
]
TAGGED = (
    "{% for m in messages %}{{ m.role }}:{% if m.role == 'assistant' %}{% generation %} {{ m.content }}"
    "{{ eos_token }}{% endgeneration %}{% else %} {{ m.content }}{% endif %}{{ '\n' }}{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)


class Dice(random.Random):
    def sometimes(self, chance=0.25):
        return self.random() < chance

    def text(self):
        return "".join(self.choices(WORDS, k=self.choice([1, 2, 3, 5, 8, 20])))

    def answer(self):
        return "" if self.sometimes(0.04) else self.choice(THOUGHTS) * self.sometimes(0.2) + self.text()

    def limit(self):
        return self.choice([self.randint(4, 40), self.randint(30, 120), 1000, 1000])

    def options(self, **choices):
        return {name: self.choice(values) for name, values in choices.items() if self.sometimes(0.35)}

    def reply(self):
        return {"role": "assistant", "content": self.answer()}

    def prompt(self):
        """Messages that end on the user's turn."""
        messages = [{"role": "system", "content": self.text()}] * self.sometimes()
        for _ in range(self.choice([0, 0, 1, 2])):
            messages += [{"role": "user", "content": self.text()}, self.reply()]
        return [*messages, {"role": "user", "content": self.text()}]

    def messages(self):
        return [*self.prompt(), self.reply()]


@lru_cache(maxsize=16)
def real_tokenizer(source, *variant):
    """`variant` keeps apart the copies that a trainer changes."""
    from transformers import AutoTokenizer

    return deepcopy(real_tokenizer(source)) if variant else AutoTokenizer.from_pretrained(source)


def with_template(source, template):
    tokenizer = real_tokenizer(source, "templated")
    tokenizer.chat_template = real_tokenizer(source).chat_template if template is None else template
    return tokenizer


def ours(row, *, is_verbatim=True, **lane):
    example, lane = read_example(row, LOCAL.limits), Lane(**lane)
    try:
        sequences = built(LaneTokenizer(lane, LOCAL), example).sequences
    except InspectorError:
        return None
    for sequence in sequences:
        assert [*sequence.starts] == sorted(sequence.starts)
        assert len(sequence.ids) == len(sequence.starts) == len(sequence.ends) == len(sequence.labels or sequence.ids)
        for start, end, _, _, field, offset, _ in sequence.layout.segments:
            if field and is_verbatim:
                assert sequence.text[start:end] == value_at(row, field)[offset : offset + end - start]
    return {s.name: (s.kept(s.ids), None if s.labels is None else s.kept(s.labels)) for s in sequences} or None


def compare(rounds, draw, *, is_verbatim=True):
    """`draw` gives a row, a lane and the real function. A row on which the trainer raises must be dropped."""
    kept = Counter()
    for seed in range(rounds * ROUNDS):
        row, lane, real = draw(Dice(seed))
        try:
            expected, error = real(deepcopy(row), lane["max_length"], lane["options"]), None
        except Exception as raised:
            expected, error = None, raised
        assert ours(row, is_verbatim=is_verbatim, **lane) == expected, f"seed {seed}: {row!r} {lane!r} {error!r}"
        kept[expected is not None] += 1
    assert kept[True] > kept.total() / 3, "too few rows got through the real trainer for this to prove anything"


def shared_template(name):
    return Path(f"data/templates/trl/{name}.jinja").read_text(encoding="utf-8")


@pytest.mark.parametrize("stage", ["sft", "dpo", "reward"])
@pytest.mark.parametrize("version", [None, "1.16.0", "1.14.1", "0.19.1"])
def test_trl_builds_what_the_real_trainer_builds(version, stage):
    def draw(dice):
        is_chat, is_old = dice.sometimes(0.5), version == "0.19.1"
        source, template = dice.choice(CHAT_TOKENIZERS if is_chat else [GPT2, *CHAT_TOKENIZERS]), None
        options = {"stage": stage, "truncation_mode": dice.choice(["keep_start", "keep_start", "keep_end"])}
        prompt = dice.prompt() if is_chat else dice.text()
        one, other = ([dice.reply()] if is_chat else dice.answer() for _ in range(2))
        if stage != "sft":
            explicit = {"prompt": prompt, "chosen": one, "rejected": other}
            row = explicit if dice.sometimes(0.6) else {"chosen": prompt + one, "rejected": prompt + other}
            if is_old:
                options |= dice.options(max_prompt_length=[3, 20], max_completion_length=[2, 9])
        elif dice.sometimes(0.5):
            row = {"prompt": prompt, "completion": one}
            options |= dice.options(completion_only_loss=[True, False])
        elif is_chat and dice.sometimes(0.2):
            row = {"conversations": [{"from": m["role"], "value": m["content"]} for m in prompt + one]}
        else:
            row = {"messages" if is_chat else "text": prompt + one}
        if stage == "sft" and is_chat and dice.sometimes(0.3):
            template, options["assistant_only_loss"] = TAGGED, True
        elif stage == "sft" and is_old and is_chat and source in (SMOL, QWEN):
            options["response_template"] = "<|im_start|>assistant\n"
            options |= dice.options(instruction_template=["<|im_start|>user", "<|im_start|>user\n"])
        elif is_chat and dice.sometimes(0.2):
            template = shared_template(dice.choice(["qwen3", "deepseek_r1_distill", "llama3"]))
        if is_chat and not is_old and dice.sometimes(0.2):
            template, row["tools"] = shared_template("llama3_1"), dice.choice([[], "[]", TOOLS[1:]])
            options.pop("assistant_only_loss", None)
        recipe = f"trl@{version}" if version else "trl"
        lane = {"tokenizer": source, "template": template, "recipe": recipe, "max_length": dice.limit()}
        return (
            row,
            {**lane, "options": options},
            lambda *a: real_trainers.trl(version, with_template(source, template), *a),
        )

    compare(60, draw)


def shipped_template(name):
    return (unpacked("trl") / "chat_templates" / f"{name}.jinja").read_text(encoding="utf-8")


def row_for_a_swap(dice, name):
    def reply(**fields):
        # The inspector gives a template the reasoning under each of its usual keys.
        reasoning = dict.fromkeys(("reasoning_content", "thinking"), dice.text()) if dice.sometimes() else {}
        return {"role": "assistant", "content": dice.answer(), **reasoning, **fields}

    messages, row = dice.prompt(), {}
    if name in ("gemma", "gemma3", "cohere", "mistral", "mistral_v3", "llava_next"):  # They refuse other roles.
        messages = [message for message in messages if message["role"] != "system"]
    elif dice.sometimes() and swap_for(shipped_template(name)).is_exact_with_tools:
        call = {"type": "function", "id": "a1b2c3d4e", "function": {"name": "now", "arguments": {"in": "Oslo"}}}
        result = {"role": "tool", "name": "now", "tool_call_id": call["id"], "content": dice.text()}
        messages += [reply(content="", tool_calls=[call]), result]
        row["tools"] = [{"type": "function", "function": TOOLS[0]}]
    messages.append(reply())
    if name.startswith(("idefics", "llava", "smolvlm")):
        messages = [{**message, "content": [{"type": "text", "text": message["content"]}]} for message in messages]
    if dice.sometimes(0.4):
        row["chat_template_kwargs"] = dict.fromkeys(("enable_thinking", "thinking"), dice.sometimes(0.5))
    return row | (
        {"prompt": messages[:-1], "completion": messages[-1:]} if dice.sometimes() else {"messages": messages}
    )


@pytest.mark.parametrize("name", sorted(KNOWN_TO_TRL.values()))
def test_trl_builds_what_its_training_version_of_each_known_template_builds(name):
    tokenizer = real_tokenizer(SMOL, "with Gemma's opener")
    tokenizer.add_tokens(["<|turn>"])

    def draw(dice):
        dice.seed(f"{name} {dice.random()}")
        template = shipped_template(name).removesuffix("\n") + "\n" * dice.sometimes(0.5)
        options = {"stage": "sft", "assistant_only_loss": True}
        lane = {"tokenizer": SMOL, "template": template, "recipe": "trl", "max_length": 5000, "options": options}
        tokenizer.chat_template, lane["overrides"] = template, {"added_tokens": ["<|turn>"]}
        return row_for_a_swap(dice, name), lane, lambda *a: real_trainers.trl(None, tokenizer, *a)

    compare(5, draw, is_verbatim=False)  # Some of them escape a message.


def llama_factory_row(dice, formatting, is_pair):
    """A row, now and then a broken one, and its entry in dataset_info."""
    entry = {"formatting": formatting, "ranking": is_pair}
    if formatting == "alpaca":
        row = {
            "instruction": dice.text(),
            "input": dice.text() * dice.sometimes(),
            "system": dice.text() * dice.sometimes(),
        }
        row["history"] = [[dice.text(), dice.answer()] for _ in range(dice.choice([0, 0, 1, 3]))]
        row |= {key: None if dice.sometimes(0.03) else dice.answer() for key in ("output", "chosen", "rejected")}
        columns = {"prompt": "instruction", "query": "input", "response": "output"}
        columns |= {key: key for key in ("system", "history", "chosen", "rejected") if not dice.sometimes(0.05)}
        return row, {**entry, "columns": columns}
    messages = dice.prompt()
    uses_tools = dice.sometimes(0.4)
    if uses_tools:
        calls = dice.sample(CALLS, dice.choice([1, 1, 2]))
        if formatting == "openai":
            call = {"role": "assistant", "content": "", "tool_calls": [{"function": call} for call in calls]}
        else:
            written = dice.choice(["{}", "{}", THOUGHTS[0] + "{}", "So <tool_call>{}</tool_call>"])
            call = {"role": "function_call", "content": written.format(json.dumps(calls if calls[1:] else calls[0]))}
        results = [{"role": "tool", "content": dice.text()} for _ in (calls if formatting == "openai" else [0])]
        messages += [call, *results]
    messages += [dice.reply()] * (not is_pair)
    if dice.sometimes(0.08):
        del messages[dice.randrange(len(messages))]
    row = {"messages": messages, "tools": json.dumps(TOOLS) if uses_tools else dice.choice(["", "", "[]"])}
    row |= {"system": dice.text() * dice.sometimes(), "chosen": dice.reply(), "rejected": dice.reply()}
    return row, {**entry, "columns": {key: key for key in row}, "tags": OPENAI_TAGS}


def llama_factory_draw(dice, source, name):
    stage = dice.choice(["sft", "sft", "dpo"])
    row, entry = llama_factory_row(dice, dice.choice(["alpaca", "sharegpt", "sharegpt", "openai"]), stage == "dpo")
    options = {"stage": stage, "dataset_info": entry, **({"template": name} if name else {})}
    options |= dice.options(**{dice.choice(["mask_history", "mask_history", "train_on_prompt"]): [True]})
    options |= dice.options(enable_thinking=[False, None], preserve_thinking=[True], default_system=["", "Be brief."])
    options |= dice.options(tool_format=[*TOOL_FORMATS])
    lane = {"tokenizer": source, "recipe": "llama-factory", "max_length": dice.limit(), "options": options}
    return row, lane


@pytest.mark.parametrize("source", CHAT_TOKENIZERS[:3])
def test_llama_factory_guesses_the_format_that_the_real_trainer_guesses(source):
    tokenizer = real_tokenizer(source)

    def draw(dice):
        return *llama_factory_draw(dice, source, None), lambda *a: real_trainers.llama_factory_row(tokenizer, *a)

    if source == LLAMA:
        with pytest.raises(ValueError, match="placeholder"):
            real_trainers.llama_factory_format(tokenizer, {})
        assert ours({"instruction": "Hi", "output": "Yo"}, tokenizer=source, recipe="llama-factory") is None
    else:
        compare(25, draw)


@pytest.mark.parametrize("name", sorted(formats(), key=lambda name: formats()[name].stop_words))
def test_every_llama_factory_format_builds_what_the_real_trainer_builds(name):
    known = formats()[name]
    source = SMOL if "<|im_end|>" in known.stop_words else LLAMA
    tokenizer = real_tokenizer(source, known.replace_eos, *known.stop_words)

    def draw(dice):
        dice.seed(f"{name} {dice.random()}")
        return *llama_factory_draw(dice, source, name), lambda *a: real_trainers.llama_factory_row(tokenizer, *a)

    compare(16, draw)


@pytest.mark.parametrize("source", [SMOL, LLAMA, "data/tokenizers/mistral-json", "FacebookAI/roberta-base"])
def test_llama_factory_builds_the_rows_of_kto_and_of_pretraining(source):
    tokenizer = real_tokenizer(source, "padded")

    def draw(dice):
        stage = dice.choice(["kto", "kto", "pt", "pt", "sft"])
        row, entry = llama_factory_row(dice, dice.choice(["alpaca", "sharegpt"]), False)
        row["label"], entry["columns"]["kto_tag"] = dice.choice([True, True, False, False, 1]), "label"
        row["output"] = dice.answer()
        options = {"stage": stage, "dataset_info": entry, "template": dice.choice(["default", "falcon", "llama2"])}
        lane = {"tokenizer": source, "recipe": "llama-factory", "max_length": dice.limit(), "options": options}
        return row, lane, lambda *a: real_trainers.llama_factory_row(tokenizer, *a)

    compare(30, draw)


def test_axolotl_builds_what_the_real_trainer_builds():
    def draw(dice):
        source, template, messages = dice.choice(CHAT_TOKENIZERS), None, dice.messages()
        settings = ["turn", "all", "last", "none"]
        options = dice.options(train_on_eos=settings, excess_length_strategy=["truncate"])
        options |= dice.options(train_on_eot=settings, roles_to_train=[["user"], ["gpt", "system"], []])
        options |= dice.options(**{dice.choice(["train_on_inputs", "drop_system_message"]): [True]})
        options |= dice.options(eot_tokens=[["<|im_end|>"], ["<|im_start|>", "[/INST]"]])
        options |= dice.options(field_system=["persona"], field_tools=["functions"])
        row = {"messages": messages, **dice.options(system=[dice.text()], persona=[dice.text()])}
        if dice.sometimes():
            template = shared_template(dice.choice(["qwen3", "qwen2_5", "llama3_1", "gemma", "phi3", "glm4moe"]))
            call = {"type": "function", "function": {"name": "weather", "arguments": json.dumps({"city": "Oslo"})}}
            messages += [messages[-2], {"role": "assistant", "content": "", "tool_calls": [call]}]
            messages += [{"role": "tool", "content": "4"}, {**dice.reply(), "reasoning_content": dice.text()}]
            row["tools"] = TOOLS[1:]
        elif dice.sometimes(0.3):
            options |= {"message_field_training": "train", "message_field_training_detail": "spans"}
            first = dice.randint(0, 6)
            spans = [{"begin_offset": first, "end_offset": first + dice.randint(0, 12), "train": True}]
            weighted = [{"type": "text", "text": dice.text(), "weight": dice.randint(0, 1)} for _ in range(3)]
            messages[-1] = {"role": "assistant", "content": dice.text()}
            messages[-1] |= dice.choice([{"train": False}, {"spans": spans}, {"content": weighted}])
        elif dice.sometimes(0.4):
            segments = [{"text": dice.text(), "label": dice.sometimes(0.5)} for _ in range(3)]
            alpaca = {"instruction": dice.text(), "input": dice.text() * dice.sometimes(), "output": dice.answer()}
            row = dice.choice([alpaca, {"segments": segments}])
        elif dice.sometimes(0.4):
            explicit = {"messages": messages[:-1], "chosen": dice.reply(), "rejected": dice.text()}
            row, options = dice.choice([explicit, {"chosen": messages, "rejected": [*messages[:-1], dice.reply()]}]), {}
        elif dice.sometimes(0.4):
            row = {"system": dice.text() * dice.sometimes(), "input": dice.text()}
            row, options = {**row, "chosen": dice.answer(), "rejected": dice.answer()}, {"stage": "reward"}
        lane = {"tokenizer": source, "template": template, "recipe": "axolotl", "max_length": dice.limit()}
        return row, {**lane, "options": options}, lambda *a: real_trainers.axolotl(with_template(source, template), *a)

    compare(200, draw)


@pytest.mark.parametrize("name", WRITTEN_OUT)
def test_a_named_axolotl_template_builds_what_its_own_file_builds(name):
    def draw(dice):
        messages, template = dice.messages(), real_trainers.axolotl_template(name)
        pair = {"messages": messages[:-1], "chosen": dice.reply(), "rejected": dice.reply()}
        if dice.sometimes(0.15):
            messages.insert(dice.randrange(len(messages)), {"role": dice.choice(["tool", "system"]), "content": "4"})
        lane = {"tokenizer": LLAMA, "recipe": "axolotl", "max_length": 1000, "options": {"chat_template": name}}
        row = pair if dice.sometimes() else {"messages": messages}
        return row, lane, lambda *a: real_trainers.axolotl(with_template(LLAMA, template), *a)

    compare(15, draw)


@pytest.mark.parametrize(("source", "template"), [(SMOL, None), (LLAMA, None), (MISTRAL, None), (QWEN, "qwen3")])
def test_control_tokens_in_messages_are_sanitized_as_transformers_does_it(source, template):
    tokenizer, added = real_tokenizer(source, "thinking"), ["<think>", "</think>"] if template else []
    tokenizer.add_tokens(added)
    tokenizer.chat_template = shared_template(template) if template else tokenizer.chat_template

    def draw(dice):
        row = dice.choice([{"messages": dice.messages()}, {"prompt": dice.prompt(), "completion": [dice.reply()]}])
        row["chat_template_kwargs"] = {"sanitize_control_tokens": True}
        lane = {"tokenizer": source, "template": tokenizer.chat_template, "overrides": {"added_tokens": added}}
        lane |= {"recipe": "trl", "max_length": 1000, "options": {"stage": "sft"}}
        return row, lane, lambda *a: real_trainers.trl(None, tokenizer, *a)

    compare(25, draw, is_verbatim=not template)


@pytest.mark.parametrize("version", ["2026.12.13", "2026.10.9"])
def test_unsloth_labels_what_the_real_function_labels(version):
    def draw(dice):
        source = dice.choice(CHAT_TOKENIZERS)
        chatml = [("<|im_start|>user\n", "<|im_start|>assistant\n"), ("\n<|im_start|>user", "assistant\n")]
        chatml += [("\n<|im_start|>user\n", "\n<|im_start|>assistant")]
        markers = dice.choice(chatml if source in (SMOL, QWEN) else [("[INST]", "[/INST]"), ("[INST] ", " [/INST]")])
        options = dict(zip(("instruction_part", "response_part"), markers, strict=True))
        options |= dice.options(last_response_only=[True], mask_out_tokens=[["soup"], ["<think>", "42"]])
        lane = {"tokenizer": source, "recipe": f"unsloth@{version}", "max_length": dice.limit(), "options": options}
        return (
            {"messages": dice.messages()},
            lane,
            lambda *a: real_trainers.unsloth(version, real_tokenizer(source), *a),
        )

    compare(150, draw)


@pytest.mark.parametrize(
    ("source", "name"),
    [
        *((source, None) for source in CHAT_TOKENIZERS),
        *((LLAMA, name) for name in ("qwen3", "llama3", "gemma", "phi3", "deepseekv3")),
    ],
)
def test_unsloth_markers_are_read_off_a_template_as_the_real_function_reads_them(source, name):
    tokenizer = real_tokenizer(source, name) if name else real_tokenizer(source)
    if name:
        tokenizer.chat_template = shared_template(name)
        tokenizer.add_tokens(sorted(set(MARKER_SHAPE.findall(tokenizer.chat_template))), special_tokens=True)
    engine = LaneTokenizer(parse_lane(tokenizer), LOCAL).engine
    try:
        expected = real_trainers.unsloth_code().get_chat_template_parts(tokenizer)
    except ValueError:
        expected = None
    found = detected(engine, tokenizer.chat_template, LOCAL, True)
    assert (found and found[:2]) == expected


@pytest.mark.parametrize("path", EXTRACTED, ids=lambda path: path.name)
def test_the_committed_data_is_what_the_wheel_holds(path):
    committed, extracted = json.loads(path.read_bytes()), EXTRACTED[path]()
    assert {**committed, "source": None} == {**extracted, "source": None}


def test_unsloth_labels_a_chat_as_the_real_function_does_under_the_templates_that_people_use():
    names = ("qwen3", "llama3_1", "gemma", "phi3", "deepseekv3", "glm4moe", "mistral", "gptoss")
    for name in names:
        tokenizer = real_tokenizer(LLAMA, f"unsloth-{name}")
        tokenizer.chat_template = shared_template(name)
        tokenizer.add_tokens(sorted(set(MARKER_SHAPE.findall(tokenizer.chat_template))), special_tokens=True)
        row = chat("Name a knot.", "A bowline.", "And another?", "A reef knot.")
        (ours,) = inspector.inspect(row, {"tokenizer": tokenizer, "recipe": "unsloth"}).lanes[0].sequences
        assert {"main": ([*ours.ids], [*ours.labels])} == real_trainers.unsloth(None, tokenizer, row, 2048, {}), name


@pytest.mark.parametrize("name", ["chatml", "qwen", "llama3"])
def test_a_format_is_only_noted_if_llama_factory_saves_a_template_that_writes_it(name):
    tokenizer, row = real_tokenizer(SMOL, f"saved-{name}"), chat("Name a knot.", "Bowline.")
    report = inspector.inspect(row, {"tokenizer": SMOL, "recipe": "llama-factory", "options": {"template": name}})
    arguments = SimpleNamespace(template=name, train_on_prompt=False, tool_format=None, default_system=None)
    arguments.enable_thinking, arguments.preserve_thinking = True, False
    llama_factory("template").get_template_and_fix_tokenizer(tokenizer, arguments)
    (trained,) = report.lanes[0].sequences
    is_served_alike = tokenizer.apply_chat_template(row["messages"], tokenize=True)["input_ids"] == [*trained.ids]
    (mismatch,) = (found for found in report.findings if found.rule == "template-mismatch")
    assert (mismatch.severity == "note") == is_served_alike
