"""How Unsloth reads and encodes a row, before any marker is searched."""

from dataclasses import replace

from inspector.core.example import Chat, Example, Piece, Pieces
from inspector.recipes import parts
from inspector.recipes.common_fixes import as_exchange
from inspector.recipes.draft import Draft
from inspector.recipes.recipe import RowDropped
from inspector.recipes.trainer_rows import crash, its_keys, row_of, text_at
from inspector.recipes.unsloth.options import TRAINER, UnslothOptions
from inspector.templates.lane_tokenizer import LaneTokenizer


def encoded(example: Example, tokenizer: LaneTokenizer, options: UnslothOptions, *, ends_texts: bool) -> Draft:
    row, column = row_of(example), options.dataset_text_field
    variant = example.variants[0] if len(example.variants) == 1 else None
    if "prompt" in row and "completion" in row and variant:
        if isinstance(variant, Pieces) and not variant.pieces[-1].text.endswith(
            eos := tokenizer.engine.special.get("eos_token", "")
        ):
            variant = variant._replace(pieces=(*variant.pieces, Piece(eos, "template")))
    elif column in row:
        text, engine = text_at(TRAINER, row[column], (column,), "text"), tokenizer.engine
        is_ended = text.text.rstrip().endswith(tuple(map(engine.text, engine.special_ids)))
        lacks_end = ends_texts and not is_ended and engine.eos_id not in (None, *engine.wrapping.suffix)
        variant = Pieces("main", (text, Piece(engine.special["eos_token"], "template")) if lacks_end else (text,))
    elif example.shape == "preference":
        message = "train_on_responses_only is for single answers."
        raise RowDropped("a preference pair", message, advice="Unsloth trains pairs with TRL: use the recipe trl.")
    elif isinstance(row.get("messages"), list) and example.problem:
        raise crash(TRAINER, example.problem.cause, str(example.problem))
    elif not (row.get("messages") and isinstance(variant, Chat) and "role" in row["messages"][0]):
        evidence = f"Without a formatting function, a row needs `{column}` or `messages`. {its_keys(row)}"
        raise crash(TRAINER, "no column that Unsloth reads", evidence, as_exchange(example))
    elif variant.messages[0].origin is None:
        variant = replace(variant, messages=variant.messages[1:], first_target=0)  # It reads no `system` column.
    if not isinstance(variant, Pieces | Chat):
        raise crash(TRAINER, "no column that Unsloth reads", its_keys(row))
    sequence, bos = parts.start(tokenizer, variant), tokenizer.engine.special.get("bos_token", "")
    has_bos = bool(bos) and (sequence.text.startswith(bos) or bos in (tokenizer.template() or ""))
    return parts.encode_whole(tokenizer, sequence, automatic=isinstance(variant, Pieces) and not has_bos)
