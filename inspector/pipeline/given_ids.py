"""Given ids pass through no recipe. This reads their text, padding and documents back, and makes them a batch."""

import codecs
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, groupby, takewhile
from types import MappingProxyType

from inspector.core.batch import Batch, Dropped, Facts, Link, Remark, Task, Unread
from inspector.core.case import Settings
from inspector.core.engine import Engine
from inspector.core.example import Example, GivenIds, GivenRow
from inspector.core.finding import Drop
from inspector.core.layout import Layout, Reply, Segment
from inspector.core.markers import MEDIA_TAG
from inspector.core.measurement import SourceText
from inspector.core.printable import count, quote
from inspector.core.sequence import IGNORED, Insertion, Masking, Recovery, TokenSequence, labels_naming
from inspector.pipeline.measured import measured_batch
from inspector.pipeline.prompts import TAKEN_FOR_PROMPTS, are_prompts, as_prompt
from inspector.pipeline.recovery import Recoverer
from inspector.pipeline.sources import with_seams, with_sources
from inspector.recipes import Recipe, tasks
from inspector.recipes.building import lane_facts
from inspector.recipes.recipe import Prepared
from inspector.templates.lane_tokenizer import LaneTokenizer

# LLaVA and its kin put this in place of an image.
_IMAGE_INDEX = -200
_MASK_READ_AS_SHIFTED = (
    "The loss mask fits the replies only if each of its values is for the next token, so it is read that way. If your "
    "loss lays it over the same token, set the option loss_shifts_labels to true."
)


def given_batch(recipe: Recipe, options: Settings, example: Example, tokenizer: LaneTokenizer) -> Batch:
    if (given := example.given) and given.measured:
        # No option overrules what was measured.
        unset = type(options)()
        return measured_batch(example, given, given.measured, lambda ids: _batch(recipe, unset, ids, tokenizer))
    return _batch(recipe, options, example, tokenizer)


def _batch(recipe: Recipe, options: Settings, example: Example, tokenizer: LaneTokenizer) -> Batch:
    given, engine = example.given, tokenizer.engine
    facts = lane_facts(recipe, Prepared(tokenizer))._replace(limit=tokenizer.lane.max_length, is_collated=True)
    batch = Batch("given", example, tokenizer, facts=facts)
    if given is None:
        cause = example.problem.cause if example.problem else "no ids"
        return replace(batch, failure=Dropped(Drop(cause), str(example.problem)))
    told: bool | None = options.model_dump(exclude_unset=True).get("loss_shifts_labels")
    facts = facts._replace(
        loss_shifts=given.loss_shifts if told is None else told,
        reencodes=getattr(options, "reencode", False),
        marks_documents=any(row.document_starts is not None for row in given.rows),
    )
    if measured := given.measured:
        facts = facts._replace(limit=facts.limit or measured.limit, splits_documents=measured.splits_documents)
    if not given.measured:
        given = given._replace(rows=tuple(tasks.with_labels_as_tags(given.rows, engine, recipe)))
    links = (*(Link("pair", *names) for names in given.pairs), *_of_one_row(given.rows))
    batch = replace(batch, links=links, facts=facts, remarks=tuple(_remarks(given, recipe, facts)))
    if (engine.is_encoder_decoder and not given.rows[0].target) or any(row.decoder_ids for row in given.rows):
        return _with_decoder(batch, given, tokenizer)
    for row in given.rows:
        if row.labels is not None and len(row.labels) != len(row.ids):
            message = (
                f"`labels` has {count(len(row.labels), 'value')} for {count(len(row.ids), 'id')}. Each id needs "
                "exactly one, unless the model's config.json says that it is an encoder-decoder."
            )
            return replace(batch, links=(), failure=Dropped(Drop("`labels` has another length"), message))
    recoverer = Recoverer(tokenizer, facts)
    sequences = [*_sequences(engine, given, given.rows)]
    if given.mask_may_be_shifted and not told:
        shifted = [*_sequences(engine, given, [*map(_mask_moved_to_targets, given.rows)])]
        if told is False:
            sequences, facts = shifted, facts._replace(loss_shifts=True)
        elif recoverer.trains_whole_replies(shifted) and not recoverer.trains_whole_replies(sequences):
            sequences, batch = shifted, replace(batch, remarks=(*batch.remarks, _MASK_READ_AS_SHIFTED))
    sourced = [with_sources(it, sources, tokenizer) for it, sources in zip(sequences, _sources(given), strict=True)]
    starts = [
        row.document_starts and [places[at] for at in row.document_starts]
        for row, (_, places) in zip(given.rows, sourced, strict=True)
    ]
    recovered, splits = recoverer.recovered([sequence for sequence, _ in sourced], starts)
    recovered = tuple(with_seams(it, measured.frame if measured else (), tokenizer) for it in recovered)
    recovered = tuple(
        replace(it, target=tasks.target_of(it, row.target, places, tokenizer, options)) if row.target else it
        for it, row, (_, places) in zip(recovered, given.rows, sourced, strict=True)
    )
    facts = facts._replace(splits_documents=splits or facts.splits_documents)
    batch = replace(batch, sequences=recovered, facts=facts, task=_task(engine, given, recovered))
    may_be_asked = batch.task == "unknown" and not (measured or given.pairs)
    if may_be_asked and are_prompts(engine, recovered, needs_turns=given.is_of_dataset):
        prompts = tuple(map(as_prompt, recovered))
        return replace(batch, sequences=prompts, task="prompt", remarks=(*batch.remarks, TAKEN_FOR_PROMPTS))
    return batch


def _of_one_row(rows: Sequence[GivenRow]) -> Iterator[Link]:
    firsts: dict[str, str] = {}
    for row in rows:
        if row.target and row.target.group is not None:
            first = firsts.setdefault(row.target.group, row.name)
            yield from [Link("row", first, row.name)] * (first != row.name)


def _sources(given: GivenIds) -> list[list[SourceText]]:
    return [row.sources for row in given.measured.rows] if given.measured else [[]] * len(given.rows)


def _task(engine: Engine, given: GivenIds, sequences: Sequence[TokenSequence]) -> Task:
    if target := given.rows[0].target:
        return tasks.task_of(target)
    if len(given.rows) > 1 and given.rows[0].name == "choice-0":
        return "choice"
    if any(_fills_masks(engine, row) for row in given.rows):
        return "masked-token"
    maskings = [sequence.masking for sequence in sequences if sequence.masking]
    is_causal = maskings and not engine.is_encoder and all(masking.is_causal for masking in maskings)
    return "next-token" if is_causal else "unknown"


def _mask_moved_to_targets(row: GivenRow) -> GivenRow:
    flags = (IGNORED, *(row.labels or ()))
    return row._replace(
        labels=tuple(IGNORED if flag == IGNORED else token for token, flag in zip(row.ids, flags, strict=False))
    )


def _remarks(given: GivenIds, recipe: Recipe, facts: Facts) -> Iterator[Remark]:
    if recipe.trainer or facts.limit:
        yield "These ids are judged as they are: no recipe builds them, and the lane's limit does not cut them."
    for key in given.unread:
        yield Unread(
            "a part of the batch was not understood",
            f"{quote(key)} may change the ids or the mask, and the inspector does not know it. The rest is judged "
            "without it.",
            "If it holds the targets, call it `labels`. If it is 1 for each trained token, call it `loss_mask`. If it "
            "has no bearing on the loss, leave it out. Or measure the run with `inspector run`.",
            kind="batch-key",
        )


def _with_decoder(batch: Batch, given: GivenIds, tokenizer: LaneTokenizer) -> Batch:
    engine, sequences, links = batch.engine, [], [*batch.links]
    for row, sources in zip(given.rows, _sources(given), strict=True):
        source = _sequence(engine, row._replace(labels=None), engine.pad_id, None, given.has_media)
        source = with_sources(source, sources, tokenizer)[0]
        source = replace(source, layout=Layout(source.text, (Segment(0, len(source.text), "text"),)))
        sequences.append(with_seams(source, (), tokenizer))
        if row.labels is not None:
            sequences.append(_target(engine, row))
            links.append(Link("decoder", row.name, sequences[-1].name))
    return replace(batch, sequences=tuple(sequences), links=tuple(links), task="sequence-to-sequence")


def _target(engine: Engine, row: GivenRow) -> TokenSequence:
    places = [at for at, label in enumerate(row.labels or ()) if label != IGNORED]
    ids = tuple((row.labels or ())[at] for at in places)
    target = _sequence(engine, GivenRow(f"{row.name}-labels", ids, ids), engine.pad_id, 0, False)
    words = [at for at in target.text_positions if ids[at] not in engine.special_ids or engine.is_unknown(ids[at])]
    start, end = (target.starts[words[0]], target.ends[words[-1]]) if words else (0, 0)
    read = row.decoder_ids and tuple(row.decoder_ids[at] for at in places if at < len(row.decoder_ids))
    layout = Layout(target.text, (Segment(start, end, "answer"),), (Reply(start, end),))
    return replace(target, layout=layout, decoder_input_ids=read, masking=Masking("given"), recovery=Recovery())


def _sequences(engine: Engine, given: GivenIds, rows: Sequence[GivenRow]) -> Iterator[TokenSequence]:
    """The rows of a batch share a collator, so what they show of it together holds for each."""
    shift = None if any(_fills_masks(engine, row) for row in rows) else label_shift(rows)
    pads = sorted(token for row in rows if (token := _pad_id(row)) is not None)
    for row in rows:
        yield _sequence(engine, row, pads[0] if pads else engine.pad_id, shift, given.has_media)


def label_shift(rows: Sequence[GivenRow]) -> int | None:
    """0 if most labels name their own position's id, 1 if the next one's, None if they name some other text."""
    labelled = [(row.ids, row.labels) for row in rows if row.labels]
    trained = sum(len(labels) - labels.count(IGNORED) for _, labels in labelled)
    same, following = (sum(labels_naming(ids[ahead:], labels) for ids, labels in labelled) for ahead in (0, 1))
    return None if 2 * max(same, following) < trained else int(following > same)


def _fills_masks(engine: Engine, row: GivenRow) -> bool:
    pairs = zip(row.ids, row.labels or (), strict=False) if engine.mask_id is not None else ()
    return any(token == engine.mask_id and label not in (IGNORED, token) for token, label in pairs)


def _pad_id(row: GivenRow) -> int | None:
    """Scripts set the pad token in code, so the attention mask knows it better than the tokenizer's files."""
    mask = row.attention_mask
    return next((row.ids[at] for at in (-1, 0) if not mask[at]), None) if mask else None


def _sequence(engine: Engine, row: GivenRow, pad_id: int | None, shift: int | None, has_media: bool) -> TokenSequence:
    """With no roles yet."""
    ids, labels, attention = row.ids, row.labels, row.attention_mask
    # Labels that were shifted end in a target that the model never reads.
    beyond = labels[-1:] if shift and labels and labels[-1] != IGNORED and (attention or (1,))[-1] else ()
    if beyond and labels:
        ids, labels, attention = ids + beyond, (*labels, IGNORED), attention and attention + attention[-1:]
    text, starts, ends = spelt(engine, ids)
    masking = None if labels is None else Masking("given", label_shift=shift or 0, is_causal=shift is not None)
    sequence = TokenSequence(
        row.name,
        Layout(text),
        ids,
        starts,
        ends,
        labels,
        masking,
        cut=frozenset(range(len(row.ids), len(ids))),
        attention_mask=attention,
        position_ids=row.position_ids,
        media=tuple(_media(engine, ids, has_media)),
    )
    padding: dict[int, Insertion] = dict.fromkeys(sorted(_padding(engine, sequence, row)), "padding")
    pads = [at for at, token in enumerate(ids) if token == pad_id and at not in padding]
    if masking and masking.is_causal and not any(map(sequence.is_trained, pads)):
        masking = masking._replace(masked_as_padding=frozenset(pads))
    return replace(sequence, inserted=MappingProxyType(padding), masking=masking)


def spelt(engine: Engine, ids: Sequence[int]) -> tuple[str, tuple[int, ...], tuple[int, ...]]:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    texts, unfinished = [*map(engine.text, ids)], list[int]()
    for at, text in enumerate(texts):
        if not text.isascii() or (unfinished and unfinished[-1] == at - 1):
            texts[at] = decoder.decode(text.encode(errors="surrogateescape"))
            unfinished += [at] * bool(decoder.getstate()[0])
    edges = [0, *accumulate(map(len, texts))]
    ends = edges[1:]
    for at in unfinished:
        ends[at] += 1
    return "".join(texts) + decoder.decode(b"", final=True), tuple(edges[:-1]), tuple(ends)


def _media(engine: Engine, ids: Sequence[int], has_media: bool) -> Iterator[range]:
    present = set(ids)
    placeholders = {token for token in present & engine.marker_ids if MEDIA_TAG.search(engine.text(token))}
    placeholders |= {token for token in present if token == _IMAGE_INDEX or (has_media and IGNORED != token < 0)}
    at = 0
    for token, run in groupby(ids) if placeholders else ():
        start, at = at, at + len([*run])
        if token in placeholders:
            yield range(start, at)


def _padding(engine: Engine, sequence: TokenSequence, row: GivenRow) -> set[int]:
    ids, mask = sequence.ids, sequence.attention_mask
    # A packer may pad its rows and attend to all of it.
    if mask is None or (row.document_starts and all(mask)):
        return _evident_padding(engine, sequence, row.position_ids)

    def is_the_real_end_token(at: int) -> bool:
        follows_text = at > 0 and bool(mask[at - 1]) and ids[at - 1] not in engine.marker_ids
        is_after_closer = at > 1 and not engine.text(ids[at - 1]).strip() and ids[at - 2] in engine.marker_ids
        return follows_text and not is_after_closer and ids[at] == engine.eos_id and sequence.is_trained(at)

    return {at for at, attended in enumerate(mask) if not attended and not is_the_real_end_token(at)}


def _evident_padding(engine: Engine, sequence: TokenSequence, positions: Sequence[int] | None) -> set[int]:
    """Without an attention mask: a pad token that is nothing else, and a usual stand-in where no text can have it."""
    ids, padding = sequence.ids, set[int]()
    if engine.pad_id not in (engine.eos_id, engine.bos_id, *(engine.stop_ids or ())):
        real = [at for at, token in enumerate(ids) if token != engine.pad_id]
        # Some pad tokens also end a document. One of those, trained, is no padding.
        is_document_end = len(real) == len(ids) - 1 and sequence.is_trained(len(real))
        if real and not (is_document_end and "pad" not in engine.text(ids[-1]).lower()):
            padding = {*range(real[0]), *range(real[-1] + 1, len(ids))}
    if ids and ids[0] in {engine.eos_id, engine.unk_id} - {engine.bos_id}:
        leading = [*takewhile(lambda at: ids[at] == ids[0] and not sequence.is_trained(at), range(len(ids)))]
        if ids[0] == engine.eos_id or ids[len(leading) : len(leading) + 1] == (engine.bos_id,):
            padding.update(leading)
    if ids and ids[-1] in {engine.pad_id, engine.eos_id, engine.unk_id, 0}:
        run = [*takewhile(lambda at: ids[at] == ids[-1], range(len(ids) - 1, 0, -1))]
        before = next((ids[at] for at in range(len(ids) - len(run) - 1, -1, -1) if engine.text(ids[at]).strip()), None)
        # The first of the run ends the text, unless a closer has done so.
        after_end = run if before in engine.marker_ids else run[:-1] * (ids[-1] in engine.special_ids)
        padding.update(takewhile(lambda at: not sequence.is_trained(at), after_end))
        padding.update(takewhile(lambda at: positions and at < len(positions) and not positions[at], run))
    return padding
