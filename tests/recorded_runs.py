"""Writes what the probe would of a script, without torch. The ids come from the `tokenizers` library."""

import gzip
import json
from base64 import b64encode
from pathlib import Path
from tempfile import TemporaryDirectory

from tokenizers import Tokenizer

from inspector.core.provenance import CodeLine
from inspector.probe.records import Encoding, LoaderBatch, LoaderEnd, ModelInput, Records

GOLDEN = json.loads((Path(__file__).with_name("golden") / "run-1.json").read_text())
TOKENIZER = Tokenizer.from_str(GOLDEN["tokenizer"]["files"]["tokenizer.json"])
PAD, END = 0, 2


class Script:
    def __init__(self):
        self.records, self.rows = [], []

    def encode(self, text, line=1, limit=None):
        ids = TOKENIZER.encode(text).ids[:limit]
        self.records.append(Encoding([text], ids, True, False, CodeLine("train.py", line, f"line_{line}()"), True))
        return ids

    def add(self, ids, masked=0, starts=(), labels=None):
        self.rows.append((ids, labels or [-100] * min(masked, len(ids)) + ids[masked:], [*starts]))

    def batches(self, size, order):
        for first in range(0, len(order), size):
            indices = order[first : first + size]
            ids, labels, starts = zip(*(self.rows[index] for index in indices), strict=True)
            width = max(map(len, ids))

            def padded(rows, value, width=width):
                return [[*row, *[value] * (width - len(row))] for row in rows]

            tables = {"input_ids": padded(ids, PAD), "labels": padded(labels, -100)}
            yield LoaderBatch(indices, tables, padded([[1] * len(row) for row in ids], 0), None, [*starts])

    def saved(self, path, *, order=None, size=4, outcome="whole", trained=None):
        """`trained` gives the labels that the loss follows, from the first batch's tables."""
        batches = [*self.batches(size, order or [*range(len(self.rows))])]
        first = batches[0]
        labels = trained(first.tables) if trained else first.tables["labels"]
        seen = {
            "step": 1,
            "trains": "tokens",
            "input_ids": first.tables["input_ids"],
            "attention_mask": first.attention_mask,
            "position_ids": None,
            "document_starts": first.document_starts,
            "documents_attend": False,
            "targets": [[*row[1:], -100] for row in labels],
            "masks": {"labels": first.tables["labels"]},
            "loaded": {"ids": "input_ids", "tables": first.tables},
        }
        packed = _packed([*self.records, *batches, LoaderEnd(outcome)])
        loader = {"has_loader": True, "loader_size": len(self.rows), "where": ["train.py", 99, "trainer.train()"]}
        path.write_text(json.dumps({**GOLDEN, "version": 2, "passes": [seen], "records": packed, **loader}))
        return path


def _packed(written):
    with TemporaryDirectory() as folder:
        records = Records(Path(folder))
        for record in written:
            records.add(record)
        (file,) = Path(folder).iterdir()
        return b64encode(gzip.compress(file.read_bytes())).decode()


def asking(path, prompts):
    """Gives `generate` one prompt at a time."""
    script = Script()
    calls = [ModelInput("prompts", "model", [ids], [[1] * len(ids)], True) for ids in map(script.encode, prompts)]
    layout = {"attention_mask": calls[0].attention_mask, "position_ids": None, "document_starts": [[]]}
    seen = {"step": 1, "trains": "nothing", "input_ids": calls[0].ids, **layout}
    asked = {"purpose": "prompts", "is_masked": True, "knows_stops": True}
    run = {"version": 2, "passes": [seen], "asked": asked, "records": _packed([*script.records, *calls])}
    path.write_text(json.dumps({**GOLDEN, **run}))
    return path


def joined_script(rows=40, spaced_every=10):
    """Masks by the prompt's length. A prompt that ends in a space merges with its answer."""
    script = Script()
    for number in range(rows):
        space = " " * (number % spaced_every == spaced_every - 1)
        prompt, answer = f"Animal {number}, legs:{space}", f"{'' if space else ' '}many legs."
        script.add([*script.encode(prompt + answer, line=5), END], len(script.encode(prompt, line=6)))
    return script


# It stands in for a training process: it hands over a run that holds its records, and then waits as the probe does.
HANDS_OVER = """
import base64, gzip, json, os, sys, time
run = json.load(open(sys.argv[1]))
rows = gzip.decompress(base64.b64decode(run.pop("records", ""))).decode().splitlines(True)
with open(os.environ["INSPECTOR_PROBE"] + "/0.records", "w") as records:
    print("FirstSteps", json.dumps([0, 1, run, 0]), file=records)
    records.writelines(rows[: len(rows) - len(sys.argv[2:])])
time.sleep(600)
"""
