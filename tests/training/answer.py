"""Asks one question at a time, for ever. Arguments: the model's folder, then `fail` to fail after the first."""

import itertools
import sys

import tiny
import transformers

tokenizer, model = tiny.tokenizer(), transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1])
for chat in itertools.cycle(tiny.CHATS):
    text = tokenizer.apply_chat_template(chat[:1], tokenize=False, add_generation_prompt=True)
    model.generate(**tokenizer(text, return_tensors="pt"), max_new_tokens=100_000, min_new_tokens=100_000)
    assert sys.argv[2:] != ["fail"], "The reply is no JSON."
