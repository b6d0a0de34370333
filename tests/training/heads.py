"""Training of tags, spans, choices and vectors, for `scenarios.py`. Each takes a model's folder and `measure`."""

# ruff: noqa: B905 (it also runs on Python 3.9)
from importlib.util import find_spec
from pathlib import Path
from string import ascii_lowercase

import torch
import transformers
from datasets import ClassLabel, Dataset, Features, Sequence, Value

WAYS = []
PASSAGE = "it is far . " * 6 + "it went to lima . " + "it is far . " * 6


def way(function):
    WAYS.append(function)


def encoder(source, kind, **settings):
    if not Path(source).exists():
        Path(source).mkdir()
        pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "it", "is", "far", "went", "to", ".", "?"]
        pieces += [*ascii_lowercase, *(f"##{letter}" for letter in ascii_lowercase)]
        Path(source, "vocab.txt").write_text("\n".join(pieces))
        sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        transformers.BertModel(transformers.BertConfig(vocab_size=len(pieces), **sizes)).save_pretrained(source)
    return transformers.AutoTokenizer.from_pretrained(source), kind.from_pretrained(source, **settings)


def train(model, rows, collator):
    for batch in torch.utils.data.DataLoader(rows, batch_size=2, collate_fn=collator):
        model(**batch).loss.backward()


def tagging(source, measure, later_tag):
    tokenizer, model = encoder(source, transformers.AutoModelForTokenClassification, num_labels=3)
    names = Features(tokens=Sequence(Value("string")), tags=Sequence(ClassLabel(names=["O", "B-LOC", "I-LOC"])))
    data = Dataset.from_dict({"tokens": [["it", "went", "to", town] for town in ("lima", "oslo", "rome", "x")]})

    def encode(row):
        encoded = tokenizer(row["tokens"], is_split_into_words=True)
        return {**encoded, "labels": [-100, *row["tags"]] + [later_tag] * (len(encoded.input_ids) - 6) + [-100]}

    with measure(tokenizer=tokenizer):
        rows = data.add_column("tags", [[0, 0, 0, 1]] * 4).cast(names).map(encode, remove_columns=[*names])
        train(model, rows, transformers.DataCollatorForTokenClassification(tokenizer))


@way
def tags_on_every_piece(source, measure):
    tagging(source, measure, 2)


@way
def tags_that_begin_again(source, measure):
    tagging(source, measure, 1)


def answering(source, measure, *, has_windows=True, late=0):
    tokenizer, model = encoder(source, transformers.AutoModelForQuestionAnswering)
    start = PASSAGE.index("lima")
    questions = [{"question": f"{word} ?", "context": PASSAGE, "answers": {"text": ["lima"]}} for word in ("a", "b")]

    def encode(rows):
        cutting = {"truncation": "only_second", "max_length": 24, "stride": 8, "return_overflowing_tokens": has_windows}
        encoded = tokenizer(rows["question"], rows["context"], **cutting)
        encoded.pop("overflow_to_sample_mapping", None)
        places = [[it.char_to_token(at + late, 1) for at in (start, start + 3)] for it in encoded.encodings]
        firsts, lasts = zip(*(span if None not in span else (0, 0) for span in places))
        return {**encoded, "start_positions": [*firsts], "end_positions": [*lasts]}

    with measure(tokenizer=tokenizer):
        rows = Dataset.from_list(questions).map(encode, batched=True, remove_columns=[*questions[0]])
        train(model, rows, transformers.DataCollatorWithPadding(tokenizer))


@way
def spans_in_windows(source, measure):
    answering(source, measure)


@way
def spans_that_are_late(source, measure):
    answering(source, measure, late=2)


@way
def spans_that_are_cut_off(source, measure):
    answering(source, measure, has_windows=False)


def choosing(source, measure, limit):
    tokenizer, model = encoder(source, transformers.AutoModelForMultipleChoice)

    def collate(rows):
        seconds = [f"it went to {town}" for _ in rows for town in ("lima", "oslo")]
        firsts = [f"{row} ?" for row in rows for _ in range(2)]
        encoded = tokenizer(firsts, seconds, truncation="only_second", max_length=limit, return_tensors="pt")
        return {**{name: it.view(len(rows), 2, -1) for name, it in encoded.items()}, "labels": torch.tensor([1, 1])}

    with measure(tokenizer=tokenizer):
        train(model, [*"abcd"], collate)


@way
def choices_that_differ(source, measure):
    choosing(source, measure, 32)


@way
def choices_that_are_cut_alike(source, measure):
    choosing(source, measure, 8)


@way
def vectors_of_two_columns(source, measure):
    """Where sentence-transformers is absent, a wrapper calls the model as it does."""
    tokenizer, model = encoder(source, transformers.AutoModel)
    if find_spec("sentence_transformers"):
        from sentence_transformers import SentenceTransformer

        embedder = SentenceTransformer(source, device="cpu")
    else:
        embedder = torch.nn.ModuleDict({"bert": model})
        embedder.forward = lambda given: {"sentence_embedding": model.forward(**given).last_hidden_state.mean(1)}

    def collate(rows):
        encoded = [tokenizer([*texts], padding=True, truncation=True, max_length=16) for texts in zip(*rows)]
        columns = zip(("anchor", "positive"), encoded)
        return {f"{column}_{name}": torch.tensor(it) for column, own in columns for name, it in own.items()}

    with measure(tokenizer=tokenizer):
        rows = [("a ?", "it is far"), ("b ?", PASSAGE), ("c ?", "it went"), ("d ?", "it is")]
        for batch in torch.utils.data.DataLoader(rows, batch_size=2, collate_fn=collate):
            anchors, positives = (
                embedder({name: batch[f"{column}_{name}"] for name in ("input_ids", "attention_mask")})
                for column in ("anchor", "positive")
            )
            scores = anchors["sentence_embedding"] @ positives["sentence_embedding"].T
            torch.nn.functional.cross_entropy(scores, torch.arange(2)).backward()
