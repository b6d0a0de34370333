"""Ways to ask a model, for `scenarios.py`. Each takes the model's folder, and the tokenizer."""

# ruff: noqa: B905 (it also runs on Python 3.9)
import peft
import tiny
import torch
import transformers

QUESTIONS = [chat[:1] for chat in tiny.CHATS]
WAYS = []


def way(function):
    WAYS.append(function)


def load(source):
    return transformers.AutoModelForCausalLM.from_pretrained(source)


def prompts(tokenizer, side="left", **rendering):
    texts = tokenizer.apply_chat_template(QUESTIONS, tokenize=False, **{"add_generation_prompt": True, **rendering})
    return tokenizer(texts, padding=True, padding_side=side, return_tensors="pt")


@way
def asked_through_an_adapter(source, tokenizer):
    model = peft.get_peft_model(load(source), peft.LoraConfig(task_type="CAUSAL_LM", target_modules=["q_proj"]))
    model.generate(**prompts(tokenizer), max_new_tokens=3, num_beams=2)


@way
def asked_through_a_pipeline(source, tokenizer):
    answer = transformers.pipeline("text-generation", load(source), tokenizer=tokenizer, device="cpu")
    answer(QUESTIONS, max_new_tokens=3)


@way
def asked_through_a_pipeline_that_pads_right(source, tokenizer):
    answer = transformers.pipeline("text-generation", load(source), tokenizer=tokenizer, device="cpu")
    side, tokenizer.padding_side = tokenizer.padding_side, "right"
    answer(QUESTIONS, max_new_tokens=3, batch_size=4)
    tokenizer.padding_side = side


@way
def asked_with_a_mask_that_generate_makes(source, tokenizer):
    load(source).generate(prompts(tokenizer)["input_ids"], max_new_tokens=3)


@way
def asked_with_no_mask(source, tokenizer):
    load(source).generate(prompts(tokenizer)["input_ids"], max_new_tokens=3, eos_token_id=[0, 2])


@way
def asked_with_another_stop(source, tokenizer):
    settings = transformers.GenerationConfig(max_new_tokens=3, eos_token_id=3, pad_token_id=0)
    load(source).generate(**prompts(tokenizer), generation_config=settings)


@way
def asked_with_a_stop_of_its_own(source, tokenizer):
    stops = {"eos_token_id": 3, "stop_strings": ["<|im_end|>"], "tokenizer": tokenizer}
    load(source).generate(**prompts(tokenizer), max_new_tokens=3, **stops)


@way
@torch.no_grad()
def asked_in_a_loop_of_its_own(source, tokenizer):
    model = load(source)
    for has_cache, chat in zip((True, False, True, False), QUESTIONS):
        ids, cache = tokenizer(tokenizer.apply_chat_template(chat, tokenize=False), return_tensors="pt").input_ids, None
        for _ in range(4):
            output = model(ids, past_key_values=cache, use_cache=has_cache)
            written, cache = output.logits[:, -1:].argmax(-1), output.past_key_values
            ids = written if has_cache else torch.cat([ids, written], 1)


def scored(source, tokenizer, space_ends_prompt):
    """As lm-evaluation-harness does: without the last token, and padded with zeros under no mask."""
    rows = []
    for question, _ in tiny.PAIRS:
        prompt = f"{question}\nAnswer:" + " " * space_ends_prompt
        tokenizer.encode(prompt)
        rows.append(torch.tensor(tokenizer.encode(f"{prompt.rstrip()} eight legs")[:-1]))
    with torch.inference_mode():
        load(source)(torch.nn.utils.rnn.pad_sequence(rows, batch_first=True))


@way
def asked_to_score(source, tokenizer):
    scored(source, tokenizer, space_ends_prompt=False)


@way
def asked_to_score_after_a_space(source, tokenizer):
    scored(source, tokenizer, space_ends_prompt=True)


@way
@torch.no_grad()
def asked_to_classify(source, tokenizer):
    model = tiny.llama(len(tokenizer), transformers.LlamaForSequenceClassification)
    model(**tokenizer([question for question, _ in tiny.PAIRS], padding=True, return_tensors="pt"))
