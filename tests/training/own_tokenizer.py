"""A trainer with a tokenizer class and a model of its own, which encodes in a worker. Argument: the length limit."""

import sys

import torch
from tokenizers import Tokenizer


class OwnTokenizer:
    def __init__(self):
        self.processor, self.eos_id = Tokenizer.from_file("tokenizer.json"), 2

    def encode(self, text):
        return self.processor.encode(text).ids


class Rows(torch.utils.data.Dataset):
    def __init__(self):
        self.tokenizer = OwnTokenizer()

    def __len__(self):
        return 6

    def __getitem__(self, index):
        asked = self.tokenizer.encode(f"Animal {index}?\n")
        said = [*self.tokenizer.encode(f"It has {index} legs, and is near."), self.tokenizer.eos_id]
        row = {"input_ids": asked + said, "labels": [-100] * len(asked) + said}
        return {key: torch.tensor(value[: int(sys.argv[1])]) for key, value in row.items()}


model = torch.nn.Sequential(torch.nn.Embedding(354, 8), torch.nn.Linear(8, 8), torch.nn.Linear(8, 354))
for batch in torch.utils.data.DataLoader(Rows(), batch_size=2, num_workers=1):
    logits = model(batch["input_ids"])
    torch.nn.functional.cross_entropy(logits[:, :-1].flatten(0, 1), batch["labels"][:, 1:].flatten()).backward()
