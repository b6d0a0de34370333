"""python trl_on_files.py MODEL FILE...: trains a tiny model on each file, and writes each row's trained text."""

import json
import sys
from pathlib import Path

import datasets
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from trl import SFTConfig, SFTTrainer

datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
source, *files = sys.argv[1:]
tokenizer, trained = AutoTokenizer.from_pretrained(source), []
sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "head_dim": 8}
small = AutoConfig.from_pretrained(source, **sizes, num_attention_heads=1, num_key_value_heads=1)
for file in files:
    data = datasets.load_dataset("csv" if file.endswith(".csv") else "json", data_files=file, split="train")
    config = SFTConfig("out", max_length=64, max_steps=1, use_cpu=True, bf16=False, report_to=[], save_strategy="no")
    trainer = SFTTrainer(
        AutoModelForCausalLM.from_config(small), config, train_dataset=data, processing_class=tokenizer
    )
    assert trainer.train().training_loss > 0
    labels = [trainer.data_collator([row])["labels"][0] for row in trainer.train_dataset]
    trained.append([tokenizer.decode(row[row != -100]) for row in labels])
Path("trained.json").write_text(json.dumps(trained))
