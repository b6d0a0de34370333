"""Runs a recipe on an example, and finishes what it built as a batch."""

from collections.abc import Iterator, Sequence

from inspector.core.batch import Batch, Dropped, Facts, Link, Remark, Task
from inspector.core.case import Settings
from inspector.core.example import Example, TokenList
from inspector.core.rendering import RenderError
from inspector.core.sequence import TokenSequence
from inspector.recipes import parts
from inspector.recipes.draft import Draft
from inspector.recipes.generic.untrained import token_list
from inspector.recipes.recipe import Prepared, Recipe, RowDropped
from inspector.recipes.trainer_rows import SIDES
from inspector.recipes.unread import misunderstood, unmodelled_keys, unread_columns
from inspector.templates.lane_tokenizer import LaneTokenizer

_JOINED = (
    "This encoder-decoder takes prompt and answer as two sequences, and here they are joined into one. The recipe "
    "seq2seq keeps them apart, for a row of plain text."
)


def modelled_batch(recipe: Recipe, options: Settings, example: Example, tokenizer: LaneTokenizer) -> Batch:
    prepared = Prepared(tokenizer)
    drafts: Sequence[Draft] = ()
    failure: Dropped | RenderError | None = None
    try:
        if example.shape == "tokens" and not recipe.task:
            drafts = _token_list(example, tokenizer, options)
        else:
            prepared = recipe.prepare(example, tokenizer, options)
            drafts = recipe.build(example, prepared.tokenizer, options)
    except RowDropped as dropped:
        drafts = dropped.sequences
        refused = tuple(draft.finished() for draft in drafts)
        failure = Dropped(dropped.drop, str(dropped), dropped.fixes, refused, dropped.advice)
    except RenderError as error:
        failure = error
    remarks = [*_left_out(recipe, options, example, tokenizer), *prepared.remarks]
    remarks += [remark for draft in drafts for remark in draft.remarks]
    if tokenizer.engine.is_encoder_decoder and any(
        draft.layout.replies and not draft.name.endswith(parts.DECODER_SUFFIX) for draft in drafts
    ):
        remarks.append(_JOINED)
    if recipe.trainer and drafts and not failure:
        remarks += unread_columns(recipe, example, tokenizer, drafts)
    if drafts and not failure:
        remarks += misunderstood(recipe, example, tokenizer, drafts)
    sequences = () if failure else tuple(draft.finished() for draft in drafts)
    names = [sequence.name for sequence in sequences]
    links = tuple((Link("row", names[0], name) for name in names[1:]) if recipe.task else _links(names))
    return Batch(
        "modelled",
        example,
        prepared.tokenizer,
        sequences,
        links,
        lane_facts(recipe, prepared),
        tuple(remark for at, remark in enumerate(remarks) if remark not in remarks[:at]),
        failure,
        task=recipe.task or _task(example, sequences, links),
    )


def _task(example: Example, sequences: Sequence[TokenSequence], links: Sequence[Link]) -> Task:
    if any(link.kind == "decoder" for link in links):
        return "sequence-to-sequence"
    if not sequences or sequences[0].masking is None:
        return "unknown"
    if example.shape == "choices" and len(sequences) > 1:
        return "choice"
    if sequences[0].labels is not None:
        return "next-token"
    is_answered = any(reply.is_target for reply in sequences[0].layout.replies)
    return "score" if links or is_answered or example.shape == "text" else "prompt"


def lane_facts(recipe: Recipe, prepared: Prepared) -> Facts:
    lane, engine = prepared.tokenizer.lane, prepared.tokenizer.engine
    rows, stop_ids = lane.model.embedding_rows or engine.embedding_rows, lane.model.stop_token_ids
    saved_stop_ids = engine.stop_ids and tuple(dict.fromkeys((*engine.stop_ids, *prepared.adds_stop_ids)))
    limit = prepared.limit or recipe.limit(lane, engine)
    return Facts(
        limit.tokens,
        limit.name,
        limit.line,
        saves_own_format=prepared.saves_own_format,
        embedding_rows=max(rows, engine.codec.size) if rows and prepared.resizes_embeddings else rows,
        trains_embeddings=lane.model.train_embeddings,
        stop_ids=saved_stop_ids if stop_ids is None else tuple(stop_ids),
    )


def _token_list(example: Example, tokenizer: LaneTokenizer, options: Settings) -> list[Draft]:
    automatic = getattr(options, "add_special_tokens", None) is not False
    lists = [variant for variant in parts.well_formed(example) if isinstance(variant, TokenList)]
    return token_list(tokenizer, lists[0], automatic=automatic)


def _left_out(recipe: Recipe, options: Settings, example: Example, tokenizer: LaneTokenizer) -> Iterator[Remark]:
    if example.shape == "tokens":
        if recipe.trainer:
            yield "The trainer does not take token lists, so this one is shown as it is, uncut."
        return
    if example.has_media:
        yield "Images, video and audio are not modelled: a processor turns each placeholder into many tokens."
    yield from unmodelled_keys(vars(options).get("not_modelled", ()))


def _links(names: Sequence[str]) -> Iterator[Link]:
    for suffix in (parts.DECODER_SUFFIX, ""):
        if all(side + suffix in names for side in SIDES):
            yield Link("pair", *(side + suffix for side in SIDES))
            break
    for name in names:
        if name + parts.DECODER_SUFFIX in names:
            yield Link("decoder", name, name + parts.DECODER_SUFFIX)
