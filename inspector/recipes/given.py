"""Ready ids pass through no recipe. Their text and their replies are read back from the ids and labels."""

import codecs
from dataclasses import replace
from itertools import groupby, takewhile

from inspector.core.example import ReadyIds
from inspector.core.layout import Layout, Reply, Segment
from inspector.core.printable import count
from inspector.core.sequence import IGNORED, Masking, TokenSequence
from inspector.engines import Engine
from inspector.recipes.recipe import RowDropped
from inspector.templates.lane_tokenizer import LaneTokenizer


def ready_ids(tokenizer: LaneTokenizer, batch: list[ReadyIds]) -> list[TokenSequence]:
    """The rows of a batch share a collator, so what one row shows of it holds for all."""
    engine = tokenizer.engine
    if batch[0].has_class_label:
        tokenizer.note("The labels are one value per row, as for classification. Only the ids are checked.")
    if any(row.labels is not None and len(row.labels) != len(row.ids) for row in batch):
        return [sequence for row in batch for sequence in _source_and_target(engine, row)]
    is_causal = not engine.is_encoder_decoder and not any(_fills_masks(engine, row) for row in batch)
    pad_id = next(filter(lambda token: token is not None, map(_pad_id, batch)), engine.pad_id)
    return [_read_back(engine, row, pad_id, is_causal=is_causal) for row in batch]


def _source_and_target(engine: Engine, given: ReadyIds) -> list[TokenSequence]:
    labels = given.labels or []
    if not engine.is_encoder_decoder:
        message = (
            f"`labels` has {count(len(labels), 'value')} for {count(len(given.ids), 'id')}. Each id needs exactly "
            "one, unless the model's config.json says that it is an encoder-decoder."
        )
        raise RowDropped("`labels` has another length", message)
    target = ReadyIds(f"{given.name}-labels", [label for label in labels if label != IGNORED])
    return [_read_back(engine, side, engine.pad_id, is_causal=False) for side in (replace(given, labels=None), target)]


def _fills_masks(engine: Engine, given: ReadyIds) -> bool:
    if engine.mask_id is None or given.labels is None:
        return False
    pairs = zip(given.ids, given.labels, strict=True)
    return any(token == engine.mask_id and label not in (IGNORED, token) for token, label in pairs)


def _pad_id(given: ReadyIds) -> int | None:
    """Scripts set the pad token in code, so the attention mask knows it better than the tokenizer's files."""
    mask = given.attention_mask
    return next((given.ids[at] for at in (-1, 0) if not mask[at]), None) if mask else None


def _read_back(engine: Engine, given: ReadyIds, pad_id: int | None, *, is_causal: bool) -> TokenSequence:
    text, starts, ends = _spelt(engine, given.ids)
    sequence = TokenSequence(given.name, Layout(text), [*given.ids], starts, ends, given.labels)
    sequence.attention_mask = given.attention_mask
    shift = label_shift(given.ids, given.labels) if is_causal and given.labels is not None else None
    if given.labels is not None:
        sequence.masking = Masking("given", label_shift=shift or 0, is_causal=shift is not None)
    sequence.inserted = dict.fromkeys(_padding(engine, sequence), "padding")
    if sequence.masking is None or shift is None:
        sequence.layout = Layout(text, (Segment(0, len(text), "text"),))
        return sequence
    real = [at for at in range(len(sequence)) if at not in sequence.inserted]
    sequence.masking.trains_all = all(map(sequence.is_trained, real[1:]))
    pads = [at for at in real if sequence.ids[at] == pad_id]
    if not any(map(sequence.is_trained, pads)):
        sequence.masking.masked_as_padding = frozenset(pads)
    sequence.layout = _layout(engine, sequence, real)
    return sequence


def label_shift(ids: list[int], labels: list[int]) -> int | None:
    """0 if most labels name their own position's id, 1 if the next one's, None if they name some other text."""
    trained = [at for at, label in enumerate(labels) if label != IGNORED]
    same = sum(labels[at] == ids[at] for at in trained)
    following = sum(labels[at] in ids[at + 1 : at + 2] for at in trained)
    return None if 2 * max(same, following) < len(trained) else int(following > same)


def _spelt(engine: Engine, ids: list[int]) -> tuple[str, list[int], list[int]]:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    texts, starts, ends, length = [], [], [], 0
    for token in ids:
        starts.append(length)
        texts.append(decoder.decode(engine.text(token).encode(errors="surrogateescape")))
        length += len(texts[-1])
        ends.append(length + bool(decoder.getstate()[0]))
    return "".join(texts) + decoder.decode(b"", final=True), starts, ends


def _padding(engine: Engine, sequence: TokenSequence) -> list[int]:
    ids, mask = sequence.ids, sequence.attention_mask
    if mask is None:
        return _evident_padding(engine, sequence)

    def is_the_real_end_token(at: int) -> bool:
        follows_text = at > 0 and bool(mask[at - 1]) and ids[at - 1] not in engine.marker_ids
        return follows_text and ids[at] == engine.eos_id and sequence.is_trained(at)

    return [at for at, attended in enumerate(mask) if not attended and not is_the_real_end_token(at)]


def _evident_padding(engine: Engine, sequence: TokenSequence) -> list[int]:
    """Without an attention mask: a pad token that is nothing else, and a usual stand-in where no text can have it."""
    ids, padding = sequence.ids, []
    if engine.pad_id not in (engine.eos_id, engine.bos_id, *(engine.stop_ids or ())):
        real = [at for at, token in enumerate(ids) if token != engine.pad_id]
        padding = [*range(real[0]), *range(real[-1] + 1, len(ids))] if real else []
    if ids and ids[0] in {engine.eos_id, engine.unk_id} - {engine.bos_id}:
        leading = [*takewhile(lambda at: ids[at] == ids[0] and not sequence.is_trained(at), range(len(ids)))]
        if ids[0] == engine.eos_id or ids[len(leading) : len(leading) + 1] == [engine.bos_id]:
            padding += leading
    return padding


def _layout(engine: Engine, sequence: TokenSequence, real: list[int]) -> Layout:
    segments: list[Segment] = []
    replies = []
    is_raw_text = sequence.masking is not None and sequence.masking.trains_all
    for is_trained, group in groupby(real, key=lambda at: is_raw_text or sequence.is_trained(at)):
        run = list(group)
        start = max(sequence.starts[run[0]], segments[-1].end if segments else 0)
        role = "text" if is_raw_text else "answer" if is_trained else "prompt"
        segments.append(Segment(start, sequence.ends[run[-1]], role))
        # The newline after a masked closer is trained alone, and is no answer.
        if role == "answer" and any(engine.text(sequence.label(at)).strip() for at in run):
            words = (at for at in reversed(run) if _is_reply_text(engine, sequence, at))
            last = next(words, None)
            replies.append(Reply(start, start if last is None else sequence.ends[last]))
    return Layout(sequence.text, tuple(segments), tuple(replies))


def _is_reply_text(engine: Engine, sequence: TokenSequence, at: int) -> bool:
    token = sequence.label(at)
    is_control = token in engine.marker_ids and (token in engine.special_ids or token in (engine.stop_ids or ()))
    return not is_control and bool(engine.text(token).strip())
