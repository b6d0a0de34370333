"""The Trainer on a model folder. Arguments: the folder, then settings as KEY=JSON. `load` holds the model's own."""

import atexit
import json
import sys
from pathlib import Path

import huggingface_hub
import tiny
import transformers
from datasets import Dataset

settings = {key: json.loads(value) for key, value in (word.split("=", 1) for word in sys.argv[2:])}
load = settings.pop("load", {})
if "quantization_config" in load:
    load["quantization_config"] = transformers.BitsAndBytesConfig(**load["quantization_config"])
tokenizer = tiny.tokenizer()
model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1], **load)
if settings.get("push_to_hub"):
    tokenizer.push_to_hub(huggingface_hub.create_repo("someone/model").repo_id)
if settings.pop("asks_first", False):
    model.generate(**tokenizer("Say yes.", return_tensors="pt"), max_new_tokens=2)
rows = tiny.rows(tokenizer)
collator = transformers.DataCollatorForSeq2Seq(tokenizer)
if settings.pop("flatten", False):
    collator = transformers.DataCollatorWithFlattening()
    model.to("cuda:0")
config = transformers.TrainingArguments("out", **{"per_device_train_batch_size": 4, **settings})
trainer = transformers.Trainer(model, config, collator, Dataset.from_list(rows), processing_class=tokenizer)
atexit.register(Path("saved-at-exit").touch)
try:
    trainer.train()
finally:
    model.save_pretrained("saved-at-last")
