"""Whether the library that loads a tokenizer reads it as its files say."""

from collections.abc import Iterator
from itertools import pairwise

from inspector.core.batch import Batch
from inspector.core.case import BUILTIN
from inspector.core.engine import Engine
from inspector.core.finding import Finding, Severity
from inspector.core.fix import Fix
from inspector.core.overlap import first_difference
from inspector.core.printable import listing, quote
from inspector.rules import samples
from inspector.rules.document import Document, one, spelt
from inspector.rules.needs import SAVED_TOKENIZER, SOURCE_TEXT
from inspector.rules.rule import Explanation, batch_rule, document_rule


@document_rule(
    "tokenizer-mismatch",
    Explanation(
        what="Two loaders of the same source give this text different ids.",
        why="`AutoTokenizer` rebuilds a pipeline from its class and can lose rules that the files state. A server that "
        "reads the files then sends ids that training never showed.",
        fine="The pipelines differ on paper but agree on your data, or one side only adds a start token. For a "
        "Hub model under `AutoTokenizer`, which you cannot change, it is a note.",
        fix="Pin the loader and its version, load the files as written, and compare ids after every export.",
        example={"prompt": "List the steps.\n\n1. Rinse\n\n2.", "completion": " Dry"},
        lane={"tokenizer": samples.SMOL, "options": {"mask_pad_by_id": False}},
    ),
    needs=[SOURCE_TEXT, SAVED_TOKENIZER],
    of_set_up=True,
)
def tokenizer_mismatch(document: Document) -> Finding | None:
    sequence, tokenizer = document.sequence, document.tokenizer
    if tokenizer.lane.tokenizer == BUILTIN or (other := tokenizer.other_reading()) is None:
        return None
    mild = None
    for start, end in pairwise([0, *sequence.joins, len(sequence.text)]):
        ours, theirs = tokenizer.encode(sequence.text[start:end]), tokenizer.other_ids(sequence.text[start:end])
        for at, own_ids, other_ids, is_prefix_only in differences(document.engine, ours.ids, other, theirs):
            where = start + ours.starts[min(at, len(ours.ids) - 1)] if ours.ids else start
            first = sequence.overlapping(where, where).start
            tokens = range(first, min(first + max(len(own_ids), 1), len(sequence)))
            message = (
                f"{document.engine.library} gives {spelt(document.engine, own_ids)} where {other.library} gives "
                f"{spelt(other, other_ids)} for the same text."
            )
            if not is_prefix_only and tokenizer.is_as_published:
                message += (
                    " Training and serving with transformers agree. Compare with `inspector diff` after an export."
                )
                return Finding("note", "two loaders of this tokenizer disagree on the text", message, tokens)
            if not is_prefix_only:
                message += " A server that uses the other loader sends ids that training did not show."
                return Finding("warning", "two loaders of this tokenizer disagree on the text", message, tokens)
            message += " They differ only in the space that follows a control token."
            mild = mild or Finding(
                "note", "two loaders disagree on the space after a control token", message, tokens, kind="space"
            )
    return mild


def differences(
    engine: Engine, ours: list[int], other: Engine, theirs: list[int]
) -> Iterator[tuple[int, list[int], list[int], bool]]:
    """Each stretch between added tokens that differs: its place, both readings, and whether a dummy prefix is all."""
    if ours == theirs:
        return
    own_runs, other_runs = _runs(engine, ours), _runs(other, theirs)
    if [marker for marker, _, _ in own_runs] != [marker for marker, _, _ in other_runs]:
        own_runs, other_runs = [(None, 0, ours)], [(None, 0, theirs)]
    for (marker, at, own_ids), (_, _, other_ids) in zip(own_runs, other_runs, strict=True):
        if own_ids != other_ids:
            is_prefix_only = marker is not None and _differ_by_a_space(engine, own_ids, other, other_ids)
            head, own_part, other_part = first_difference(own_ids, other_ids)
            yield at + head, own_part, other_part, is_prefix_only


def _differ_by_a_space(engine: Engine, ours: list[int], other: Engine, theirs: list[int]) -> bool:
    opening = engine.spelling(ours[:1])
    if opening[:1].isalpha() and opening == other.spelling(theirs[:1]):
        return False
    own_text, other_text = engine.spelling(ours), other.spelling(theirs)
    return own_text == " " + other_text or other_text == " " + own_text


def _runs(engine: Engine, ids: list[int]) -> list[tuple[str | None, int, list[int]]]:
    """Cuts at added tokens, which are compared by spelling: a changed number is another rule's matter."""
    bounds = pairwise([-1, *engine.marker_positions(ids), len(ids)])
    return [(None if at < 0 else engine.text(ids[at]), at + 1, ids[at + 1 : stop]) for at, stop in bounds]


@document_rule(
    "added-token-renumbered",
    Explanation(
        what="The config declares an id for an added token, and the loader gives it another.",
        why="transformers closes gaps between added ids without a word. The token then points at the embedding of "
        "another token.",
        fine="The declared ids follow the vocabulary without a gap, or rename pieces that exist.",
        fix="Declare the tokens that fill the gaps too, or read the files as written.",
        example={"text": "<|user|>hello<|assistant|>"},
        lane={"tokenizer": "sample:gaps"},
    ),
    of_set_up=True,
)
def added_token_renumbered(document: Document) -> Finding | None:
    moved = renumbered(document.engine)
    positions = [at for at, token in enumerate(document.sequence.ids) if token in moved] if moved else []
    if not positions:
        return None
    used = dict.fromkeys(document.sequence.ids[at] for at in positions)
    changes = [f"{quote(document.engine.text(token))} the id {token} for the declared {moved[token]}" for token in used]
    message = f"{document.engine.library} gives {listing(changes)}. The model looks up the wrong embedding."
    code = "# Declare the ids that fill the gaps in added_tokens_decoder, or map the ids back after encoding."
    fix = Fix("read the files as written, with the declared ids", code, {"loader": "files"})
    return Finding(
        "error", "added tokens get other ids than the config declares", message, one(positions[0]), lambda: [fix]
    )


def renumbered(engine: Engine) -> dict[int, int]:
    """The loader's id → the declared id, where they differ."""
    return {
        engine.added_ids[text]: declared
        for text, declared in engine.declared_ids.items()
        if engine.added_ids.get(text, declared) != declared
    }


@batch_rule(
    "saved-truncation",
    Explanation(
        what="`tokenizer.json` was saved with truncation or padding turned on.",
        why="`save_pretrained` keeps the settings of the tokenizer's last call. A server that reads the file with the "
        "`tokenizers` library then cuts or pads every prompt.",
        fine="An encoder that was published so, for which it is a note.",
        fix='Set `"truncation"` and `"padding"` to null in `tokenizer.json`, or call '
        "`tokenizer.backend_tokenizer.no_truncation()` and `.no_padding()` before saving.",
        example={"text": "hello"},
        lane={"tokenizer": "sentence-transformers/all-MiniLM-L6-v2"},
    ),
    of_set_up=True,
)
def saved_truncation(batch: Batch) -> Finding | None:
    engine = batch.engine
    cut, padded = engine.saved_truncation, engine.saved_padding
    if (cut is None and padded is None) or not batch.facts.has_saved_tokenizer:
        return None
    effects = [f"cuts every text at {cut} tokens"] * (cut is not None)
    effects += [f"pads every text to {'the longest of its batch' if padded == 'longest' else f'{padded} tokens'}"] * (
        padded is not None
    )
    message = (
        f"`tokenizer.json` {listing(effects)}. transformers overrides that, but a server that reads the file does not."
    )
    severity: Severity = "note" if engine.is_encoder else "warning" if cut is None and padded == "longest" else "error"
    return Finding(severity, "the tokenizer was saved with truncation or padding on", message)
