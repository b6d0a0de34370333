"""The ways in which scripts encode and load their rows. Each is measured as a notebook would, into NAME.json.

There are 42 rows. In each sixth, the prompt ends in a space that merges with the answer.
"""

import itertools
import random
from pathlib import Path

import datasets
import inspector_probe
import tiny
import torch
import transformers
from torch.utils.data import DataLoader, RandomSampler

TOKENIZER = tiny.tokenizer()
ROWS = [
    {"prompt": f"Animal {number}, legs:" + " " * (number % 6 == 5), "answer": " " * (number % 6 != 5) + "many legs."}
    for number in range(42)
]
COLLATE = transformers.DataCollatorForSeq2Seq(TOKENIZER)


def encode(row, ids_of=TOKENIZER.encode):
    ids, start = [*ids_of(row["prompt"] + row["answer"]), 2], len(ids_of(row["prompt"]))
    return {"input_ids": ids, "labels": [-100] * start + ids[start:]}


def encode_all(columns):
    wholes = TOKENIZER([p + a for p, a in zip(columns["prompt"], columns["answer"], strict=True)])["input_ids"]
    starts = map(len, TOKENIZER(columns["prompt"])["input_ids"])
    labels = [[-100] * start + ids[start:] + [2] for ids, start in zip(wholes, starts, strict=True)]
    return {"input_ids": [[*ids, 2] for ids in wholes], "labels": labels}


def stored(name):
    if not Path(name).exists():
        datasets.Dataset.from_list(ROWS).save_to_disk(name)
    return datasets.load_from_disk(name)


def mapped(name, function=encode, **settings):
    return stored(name).map(function, remove_columns=["prompt", "answer"], **settings)


def train(rows, collate=COLLATE, **settings):
    model = tiny.llama(len(TOKENIZER))
    for batch in DataLoader(rows, batch_size=4, collate_fn=collate, **settings):
        model(**batch).loss.backward()


class OnDemand(torch.utils.data.Dataset):
    def __init__(self, tokenizer=TOKENIZER, limit=None):
        self.tokenizer, self.limit = tokenizer, limit

    def __len__(self):
        return len(ROWS)

    def __getitem__(self, index):
        return {key: value[: self.limit] for key, value in encode(ROWS[index], self.tokenizer.encode).items()}


def in_workers():
    train(OnDemand(), num_workers=2, shuffle=True)


def in_the_collator():
    train(ROWS, lambda rows: COLLATE([*map(encode, rows)]))


def in_processes():
    train(mapped("processes", num_proc=2))


def in_batches():
    train(mapped("batches", encode_all, batched=True, batch_size=10))


def from_a_warm_cache():
    train(mapped("warm"))


def streamed():
    train(datasets.Dataset.from_list(ROWS).to_iterable_dataset().map(encode, remove_columns=["prompt", "answer"]))


def dropping_the_last_batch():
    train(OnDemand(), drop_last=True, shuffle=True)


def sampling_for_ever():
    train(OnDemand(), sampler=RandomSampler(ROWS, num_samples=42 * 10**6))


def as_tuples_shifted_by_the_loader():
    def collate(rows):
        batch = COLLATE(rows)
        return batch["input_ids"][:, :-1], batch["labels"][:, 1:].masked_fill(batch["labels"][:, 1:] < 0, -1)

    model = tiny.llama(len(TOKENIZER))
    for inputs, targets in DataLoader(OnDemand(), batch_size=4, collate_fn=collate):
        logits = model(inputs).logits
        torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=-1).backward()


def randomly(row):
    return encode({**row, "answer": row["answer"] + random.choice(["", " Yes."])})


def from_a_random_maps_cache():
    train(mapped("random", randomly))


def endless():
    class Endless(torch.utils.data.IterableDataset):
        def __iter__(self):
            return map(encode, itertools.cycle(ROWS))

    train(Endless())


def failing_later():
    class Failing(OnDemand):
        def __getitem__(self, index):
            return super().__getitem__(index) if index < 20 else {}["answer"]

    train(Failing())


def with_no_loader():
    tiny.llama(len(TOKENIZER))(**COLLATE([*map(encode, ROWS[:6])])).loss.backward()


for name, function in (("warm", encode), ("random", randomly)):
    mapped(name, function)
for way in (
    *(in_workers, in_the_collator, in_processes, in_batches, from_a_warm_cache, streamed, dropping_the_last_batch),
    *(sampling_for_ever, as_tuples_shifted_by_the_loader, from_a_random_maps_cache, endless, failing_later),
    with_no_loader,
):
    with inspector_probe.measure(f"{way.__name__}.json", rows=84, tokenizer=TOKENIZER):
        way()
