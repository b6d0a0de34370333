"""A tiny tokenizer, models and chats for the training scripts, which run in the trainers' environments."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
PAIRS = [
    ("Name a river.", "The Danube."),
    ("How many legs has a spider?", "It has eight legs."),
    ("Say yes.", "Yes."),
    ("Which metal is liquid in a warm room?", "Mercury is, and gallium nearly."),
]
CHATS = [[{"role": "user", "content": ask}, {"role": "assistant", "content": reply}] for ask, reply in PAIRS]


def tokenizer():
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    markers = ["<pad>", "<|im_start|>", "<|im_end|>", "<mask>"]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=400, special_tokens=markers, initial_alphabet=alphabet, show_progress=False
    )
    backend.train_from_iterator([text for pair in PAIRS for text in (*pair, "user", "assistant")], trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token="<pad>",
        eos_token="<|im_end|>",
        mask_token="<mask>",
        chat_template=TEMPLATE,
        model_input_names=["input_ids", "attention_mask"],
    )


def llama(size, kind=transformers.LlamaForCausalLM, **settings):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    ids = {"pad_token_id": 0, "bos_token_id": None, "eos_token_id": 2}
    return kind(kind.config_class(vocab_size=size, **{**sizes, "num_key_value_heads": 2, **ids, **settings}))


def rows(tokenizer):
    """Each chat's ids, with labels on its reply and closer."""
    found = []
    for chat in CHATS:
        prompt = tokenizer(tokenizer.apply_chat_template(chat[:1], tokenize=False, add_generation_prompt=True))
        ids = tokenizer(tokenizer.apply_chat_template(chat, tokenize=False).rstrip())["input_ids"]
        start = len(prompt["input_ids"])
        found.append({"input_ids": ids, "attention_mask": [1] * len(ids), "labels": [-100] * start + ids[start:]})
    return found


def batch(tokenizer):
    return dict(transformers.DataCollatorForSeq2Seq(tokenizer)(rows(tokenizer)))
