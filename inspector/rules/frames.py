"""Whether a model is asked as it was trained. A frame is the text that a run's rows have around their own."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from math import ceil
from typing import NamedTuple

from inspector.core.finding import Finding, Severity
from inspector.core.markers import MARKER_SHAPE
from inspector.core.overlap import shared_prefix, shared_suffix
from inspector.core.printable import listing, quote
from inspector.core.serving import prompt_ends
from inspector.rules import consistency, loaders, prompts, seams, serving, start_tokens, stops
from inspector.rules.document import Document, named, spelt
from inspector.rules.rule import Rule
from inspector.rules.served_prompts import DATE
from inspector.rules.template_habits import parting

OWN_FAULTS = (prompts.padding_side.name, seams.stray_special.name)
"""Faults of the prompts that no frame shows, and that no training excuses."""
_NEARLY_ALL = 0.9
_FEWEST_ROWS = 8
_REPLY_TOKENS, _SHOWN = 8, 70
_SAME_FRAME = "Build the prompts with the code that built the training rows, up to where the answer starts."


class _Example(NamedTuple):
    """A training row, parted where the model is to take over."""

    prompt: str
    openings: frozenset[str]
    """What its reply's first tokens spell, one more at a time."""


def asked_as_trained(trained: Sequence[Document], asked: Sequence[Document]) -> tuple[list[Finding], dict[str, str]]:
    """Also why a rule was not checked. A finding's `documents` are positions in `asked`."""
    if not (trained and asked) or {asked[0].batch.task, trained[0].batch.task} - {"next-token", "prompt", "choice"}:
        return [], {serving.template_mismatch.name: "only a model that writes or scores the next token has a frame"}
    texts = [_text(document, _asked_end(document)) for document in asked]
    frame, not_checked = _Frame(trained, texts), {}
    if frame.why_unknown:
        not_checked[serving.template_mismatch.name] = frame.why_unknown
    endings = _trained_endings(trained)
    if asked[0].batch.task == "prompt" and asked[0].batch.facts.stop_ids is None:
        not_checked[stops.stop_token_mismatch.name] = "the code also stops in a way of its own"
    groups: dict[tuple[str, str], Finding] = {}
    for at, (document, text) in enumerate(zip(asked, texts, strict=True)):
        found = _other_tokenizer(trained[0], document) or frame.departure(text, document)
        for finding in filter(None, (found, _unstopped(trained[0], endings, document) if frame.examples else None)):
            first = groups.get((finding.rule, finding.kind), finding)
            groups[finding.rule, finding.kind] = replace(first, documents=(*first.documents, at))
    return [*groups.values()], not_checked


def _finding(rule: Rule, headline: str, message: str, kind: str, severity: Severity = "error") -> Finding:
    return Finding(severity, headline, message, advice=_SAME_FRAME, kind=kind, rule=rule.name)


def _text(document: Document, stop: int) -> str:
    """As the ids spell it. A header with the date differs from day to day."""
    sequence = document.sequence
    ids = [sequence.ids[at] for at in range(sequence.documents[0].start, stop) if at not in sequence.cut]
    return DATE.sub("", document.engine.spelling(ids))


def _asked_end(document: Document) -> int:
    sequence = document.sequence
    is_scored = document.batch.task == "choice" and document.replies
    return prompt_ends(sequence, document.replies[-1].reply).start if is_scored else sequence.documents[0].stop


class _Frame:
    def __init__(self, trained: Sequence[Document], texts: Sequence[str]) -> None:
        engine = trained[0].engine
        marker = rf"{engine.marker_pattern.pattern}|{MARKER_SHAPE.pattern}"
        self._marker, self._bos = re.compile(marker), engine.special.get("bos_token") or "\0"
        self._cue = re.compile(rf"(?:{marker})(?:\w+(?=\n))?|\[/?INST\]|#+ \w+(?=\n)|(?<!\w)\w+[:：]")
        self._boundary = re.compile(rf"{marker}|\[/?INST\]|\n|[:：]")
        whole = [document for document in trained if not document.recovery.starts_inside]
        self._known_markers = {it for document in trained for it in self._marker.findall(document.sequence.text)}
        self.examples = [*self._parted(whole, texts)]
        self.why_unknown = None if self.examples else "nothing in the training rows shows where a prompt ends"
        if len({example.prompt for example in self.examples}) < _FEWEST_ROWS and self.examples:
            self.examples = [*self._of_few_chats(whole)]
            self.why_unknown = None if self.examples else "too few training rows show which text they all have"
        own = [example.prompt for example in self.examples]
        shared = _shared_start(own)
        self._opening = shared[: max((it.end() for it in self._boundary.finditer(shared)), default=0)]
        self._closing = self._from_boundary(_shared_start([text[::-1] for text in own])[::-1])
        self._cues = self._common_cues(own)

    def _parted(self, trained: Sequence[Document], texts: Sequence[str]) -> Iterator[_Example]:
        ends = [(document, _trained_end(document)) for document in trained]
        if not any(end for _, end in ends) and (cue := self._answer_cue(trained, texts)):
            ends = [(document, _after(document, cue)) for document in trained]
        return (_example(document, end) for document, end in ends if end)

    def _answer_cue(self, trained: Sequence[Document], texts: Sequence[str]) -> str | None:
        """Where every token is trained: the heading that the prompts end in, or else the last one before any words."""
        rows = [document.sequence.text for document in trained]
        cues = [
            it for it in self._common_cues(rows) if all(self._is_between_words(it, row) for row in rows if it in row)
        ]
        endings = {text.rstrip().lower() for text in texts}
        return next(
            (cue for cue in cues if any(it.endswith(cue.lower()) for it in endings)), cues[-1] if cues else None
        )

    def _is_between_words(self, cue: str, text: str) -> bool:
        before, _, after = text.rpartition(cue)
        return all(self._cue.sub("", part).strip(" \n#") for part in (before, after))

    def _common_cues(self, texts: Sequence[str]) -> list[str]:
        counts = Counter(cue for text in texts for cue in dict.fromkeys(self._cue.findall(text)))
        return [cue for cue, number in counts.items() if number >= _NEARLY_ALL * len(texts)]

    def _of_few_chats(self, trained: Sequence[Document]) -> Iterator[_Example]:
        """The template tells a chat's own text, so each is given twice with other letters in its place."""
        for document in trained:
            if document.sequence.chat and (end := _trained_end(document)):
                example, text = _example(document, end), document.sequence.text
                own = [text[a:b].strip() for a, b, role, *_ in document.sequence.layout.segments if role != "system"]
                pattern = "|".join(re.escape(it) for it in sorted(filter(None, own), key=len, reverse=True)) or "\0"
                yield from (example._replace(prompt=re.sub(pattern, letter, example.prompt)) for letter in "\1\2")

    def _from_boundary(self, ending: str) -> str:
        """The rows' own texts may all end alike, as in a question mark."""
        firm = [it.start() for it in self._boundary.finditer(ending) if it[0] not in ":："]
        if firm:
            return ending[firm[0] :]
        ending = ending[-_SHOWN:]
        return ending[ending.find(" ") :] if re.search(r" .*(?:[:：=]|->)\s*$", ending) else ""

    def departure(self, text: str, document: Document) -> Finding | None:
        if not self.examples:
            return None
        start, end = self._other_start(text), self._other_end(text, document)
        if start and end and start.rule == serving.template_mismatch.name:
            return replace(start, message=f"{start.message} {end.message}")
        return start or end or self._other_middle(text)

    def _other_start(self, text: str) -> Finding | None:
        opening, bos = self._opening, self._bos
        at = shared_prefix(text, opening)
        if text.startswith(2 * bos) and not opening.startswith(2 * bos):
            message = f"The prompt begins with {quote(bos)} twice, and the training rows do not."
            return _finding(start_tokens.double_bos, "the prompt begins with two start tokens", message, "doubled")
        if at == len(opening) or any(shared_prefix(text, it.prompt) > at + _REPLY_TOKENS for it in self.examples):
            return None
        if (bos + text).startswith(opening):
            message = f"The training rows begin with {quote(bos)}, and the prompt does not."
            return _finding(start_tokens.missing_bos, "the prompt lacks the start token of training", message, "start")
        at = parting(opening, text)
        place = f"After {quote(opening[max(at - 24, 0) : at])}" if at else "At their start"
        message = (
            f"{place}, the training rows have {quote(opening[at:], _SHOWN)}, and the prompt has {quote(text[at:], 40)}."
        )
        headline = "the prompt opens otherwise than in training"
        return _finding(serving.template_mismatch, headline, message, "opening", self._severity(opening[at:]))

    def _other_end(self, text: str, document: Document) -> Finding | None:
        closing = self._closing
        at = text.rfind(closing)
        extra = text[at + len(closing) :] if at >= 0 else None
        if extra == "" or (extra and 5 * sum(extra in it.openings for it in self.examples) >= len(self.examples)):
            return None
        same = shared_suffix(text, closing)
        if any(shared_suffix(text, it.prompt) > same + _REPLY_TOKENS for it in self.examples):
            return None
        ours, theirs = quote(closing[-_SHOWN:], _SHOWN), quote(text[-min(len(closing) + 12, _SHOWN) :], _SHOWN)
        message = f"Before the answer, the training rows have {ours}, and the prompt ends in {theirs}."
        if extra and not extra.strip(" "):
            message += " In training, that space is a part of the answer's first word."
            return _finding(seams.boundary_merge, "the prompt ends in a space that training's lack", message, "space")
        rule = consistency.generation_prompt_mismatch if document.sequence.chat else serving.template_mismatch
        severity = "error" if extra or not same else self._severity(closing[:-same])
        return _finding(rule, "the prompt ends otherwise than in training", message, "closing", severity)

    def _other_middle(self, text: str) -> Finding | None:
        if lacking := [cue for cue in self._cues if cue not in text]:
            message = f"The training rows have {listing([*map(quote, lacking)], 4)}, and the prompt does not."
        elif new := sorted({*self._marker.findall(text)} - self._known_markers):
            message = f"The prompt has {listing([*map(quote, new)], 4)}, and the training rows do not."
        else:
            return None
        return _finding(
            serving.template_mismatch, "the prompt has other headings than in training", message, "middle", "warning"
        )

    def _severity(self, differing: str) -> Severity:
        """In a chat, text with no marker in it may be a habit of the users who wrote the rows."""
        return "warning" if self._marker.search(self._closing) and not self._marker.search(differing) else "error"


def _shared_start(texts: Sequence[str]) -> str:
    """The longest that nearly all of them have."""
    ordered = sorted(texts)
    pairs = zip(ordered, ordered[ceil(_NEARLY_ALL * len(ordered)) - 1 :], strict=False)
    return max((first[: shared_prefix(first, last)] for first, last in pairs), key=len, default="")


def _trained_end(document: Document) -> int | None:
    """The position at which the last trained reply's prompt ends."""
    sequence = document.sequence
    if sequence.generated_from or not document.trained_replies:
        return sequence.generated_from
    end = prompt_ends(sequence, document.trained_replies[-1].reply).start
    return None if end - 1 in sequence.cut else end


def _after(document: Document, cue: str) -> int | None:
    sequence = document.sequence
    before, found, rest = sequence.text.rpartition(cue)
    end = len(before + found) + len(rest) - len(rest.lstrip("\n"))
    return sequence.overlapping(end, end).start if found else None


def _example(document: Document, end: int) -> _Example:
    first_tokens = map(document.engine.text, document.sequence.ids[end : end + _REPLY_TOKENS])
    return _Example(_text(document, end), frozenset(accumulate(first_tokens)))


def _other_tokenizer(trained: Document, asked: Document) -> Finding | None:
    sequence, ours, theirs = asked.sequence, trained.engine, asked.engine
    ids = [sequence.ids[at] for at in sequence.documents[0]]
    if other := [token for token in ids if ours.text(token) != theirs.text(token)]:
        message = f"The prompt has {named(theirs, other[0])}. In training, that id was {quote(ours.text(other[0]))}."
    else:
        expected, given = (side.tokenizer.encode(theirs.spelling(ids)).ids for side in (trained, asked))
        if expected == given:
            return None
        at = shared_prefix(expected, given)
        has, should = spelt(theirs, given[at : at + 3]), spelt(ours, expected[at : at + 3])
        message = f"The prompt has {has}, where the tokenizer of training gives {should}."
    advice = "Load the tokenizer that training saved with the model, and not the base model's."
    found = _finding(loaders.tokenizer_mismatch, "the prompt has another tokenizer than training", message, "prompt")
    return replace(found, advice=advice)


def _trained_endings(trained: Sequence[Document]) -> list[int] | None:
    """The markers that most whole rows teach after their last word. None if no row is whole."""
    whole = [it for it in trained if not (it.sequence.is_cut or it.recovery.is_cut or it.sequence.generated_from)]
    counts = Counter(token for document in whole for token in dict.fromkeys(_ending(document)))
    return [token for token, number in counts.items() if 2 * number >= len(whole)] if whole else None


def _ending(document: Document) -> Iterator[int]:
    for at in reversed(document.sequence.documents[0]):
        if (token := document.sequence.ids[at]) in document.engine.marker_ids:
            yield from [token] * document.sequence.is_trained(at)
        elif not document.is_blank(at):
            return


def _unstopped(trained: Document, endings: list[int] | None, asked: Document) -> Finding | None:
    stop_ids, engine = asked.batch.facts.stop_ids, trained.engine
    if asked.batch.task != "prompt" or stop_ids is None or endings is None or not {*endings}.isdisjoint(stop_ids):
        return None
    taught = f"ends replies with {named(engine, endings[-1])}" if endings else "teaches no token that ends a reply"
    stopping = listing([named(asked.engine, token) for token in stop_ids]) or "no token"
    message = f"Training {taught}, and generation stops at {stopping}. It runs on past the reply."
    advice = f"Give `generate` the stop ids {[*stop_ids, *endings[-1:]]}." if endings else "Train the end token too."
    found = _finding(stops.stop_token_mismatch, "generation does not stop where training does", message, "trained")
    return replace(found, advice=advice, where=asked.batch.facts.step_line)
