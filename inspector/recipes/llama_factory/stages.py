"""What each training stage labels, and how it shares the length budget between prompts and replies."""

from dataclasses import dataclass
from itertools import count
from typing import cast

from inspector.core.example import Piece, Pieces
from inspector.core.sequence import Masking, TokenSequence
from inspector.recipes import parts
from inspector.recipes.draft import Draft
from inspector.recipes.llama_factory.convert import Converted, Dialogue
from inspector.recipes.llama_factory.formats import NamedFormat
from inspector.recipes.llama_factory.options import DEFAULT_CUTOFF, LlamaFactoryOptions
from inspector.recipes.llama_factory.writing import Exchange, SlotWriter, blocks
from inspector.recipes.recipe import Options
from inspector.recipes.trainer_rows import SIDES
from inspector.templates.lane_tokenizer import LaneTokenizer


def shared_budget(source: int, target: int, budget: int) -> tuple[int, int]:
    """How many ids of each side stay. shared_budget(300, 40, 64) == (57, 7)"""
    if 2 * target >= budget:
        target = min(target, budget - source if 2 * source < budget else int(budget * (target / (source + target))))
    return min(source, max(budget - target, 0)), target


def lowest_limit(sequence: TokenSequence, first: int, options: Options) -> int:
    """The limit is shared between an exchange's prompt and its reply."""
    if not sequence.own_format:
        return first + 1
    target = next((at for at in range(first, len(sequence)) if not sequence.is_trained(at)), len(sequence)) - first
    earlier = sequence.layout.replies[-2:-1] if options.get("mask_history") else ()
    source = first - sum(sequence.overlapping(reply.start, reply.end).stop for reply in earlier)
    return next(limit for limit in count(2) if shared_budget(source, target, limit)[1])


@dataclass(frozen=True)
class Stages:
    tokenizer: LaneTokenizer
    format: NamedFormat
    options: LlamaFactoryOptions

    @property
    def _cutoff(self) -> int:
        return (self.tokenizer.lane.max_length or DEFAULT_CUTOFF) - self.options.packing

    def supervised(self, dialogue: Dialogue) -> Draft:
        options = self.options
        forgets = options.mask_history and not self.format.preserve_thinking
        turns = [*dialogue.prompt, *dialogue.answers]
        turns = self._without_thoughts(turns, earlier=forgets or options.removes_thoughts)
        thoughts = [None if forgets else self._thought_side(turn) for turn in turns[1:-1:2]]
        writer = SlotWriter(self.tokenizer, self.format)
        sequence, exchanges = writer.write("main", dialogue, turns, [*thoughts, self._thought_side(turns[-1])])
        targets = [exchange.target for exchange in exchanges]
        trained = targets[-1:] if options.mask_history else targets
        parts.train(sequence, [range(len(sequence))] if options.train_on_prompt else trained)
        sequence.masking = Masking("parts", trains_all=options.train_on_prompt)
        if options.mask_history:
            _only_last_reply(sequence)
        room = self._cutoff - self.format.efficient_eos
        for visit, (source, target) in enumerate(exchanges[::-1] if options.mask_history else exchanges):
            kept = shared_budget(len(source), len(target), room) if room > 0 else (0, 0)
            sequence.cut.update(source[kept[0] :], target[kept[1] :])
            room -= sum(kept)
            if self.format.efficient_eos and visit and source and sequence.labels:
                sequence.labels[source.start] = self._eos
        if self.format.efficient_eos:
            parts.insert(sequence, self._eos, "appended", trained=True)
        return sequence

    def last_replies(self, dialogue: Dialogue) -> list[Draft]:
        """A pair's two sides, or KTO's one. All earlier turns are one masked prompt, taken from the first side."""
        names = SIDES if len(dialogue.answers) > 1 else ("main",)
        sides: list[tuple[Draft, Exchange]] = []
        prompt_thought = None
        for name, answer in zip(names, dialogue.answers, strict=False):
            turns = self._without_thoughts([*dialogue.prompt, answer], earlier=not self.format.preserve_thinking)
            thought = self._thought_side(turns[-1])
            if not self.options.trains_empty_thought:
                thought = prompt_thought = prompt_thought if sides else thought
            thoughts = [*[None] * (len(turns) // 2 - 1), thought]
            sequence, exchanges = SlotWriter(self.tokenizer, self.format).write(name, dialogue, turns, thoughts)
            if self.format.efficient_eos:
                parts.insert(sequence, self._eos, "appended")
            first = exchanges[-1].target.start
            sides.append((sequence, Exchange(range(first), range(first, len(sequence)))))
        kept = shared_budget(len(sides[0][1].source), max(len(side.target) for _, side in sides), self._cutoff)
        for sequence, (source, target) in sides:
            sequence.cut.update(source[kept[0] :], target[kept[1] :])
            _only_last_reply(sequence)
            if self.options.stage in ("reward", "rm"):
                sequence.masking = Masking("none")
            else:
                sequence.masking = Masking("parts")
                parts.train(sequence, [target])
        return [sequence for sequence, _ in sides]

    def pretraining(self, pieces: tuple[Piece, ...]) -> Draft:
        engine = self.tokenizer.engine
        # transformers 5 leaves this attribute off wherever there is a tokenizer.json, even one that adds the token.
        adds_bos = engine.switches.get("add_bos_token", engine.bos_id in engine.wrapping.prefix)
        start = engine.special.get("bos_token", "") if adds_bos else ""
        end = "<|end_of_text|>" if self.format.name == "llama3" else engine.special["eos_token"]
        text = [piece if piece.role == "template" else piece._replace(role="text") for piece in pieces]
        variant = Pieces("main", (Piece(start, "template"), *text, Piece(end, "template")))
        sequence = parts.encode_whole(self.tokenizer, parts.start(self.tokenizer, variant), automatic=False)
        parts.train(sequence, [range(len(sequence))])
        sequence.masking = Masking("offsets", trains_all=True)
        parts.mask_pad_id(self.tokenizer, sequence)
        parts.cut(sequence, self._cutoff)
        return sequence

    @property
    def _eos(self) -> int:
        """LLaMA-Factory gives every tokenizer one."""
        return cast(int, self.tokenizer.engine.eos_id)

    def _thought_side(self, answer: Converted) -> str | None:
        if self.format.kind != "reasoning" or any(word.strip() in answer.text for word in self.format.thought_words):
            return None
        return "target" if self.options.trains_empty_thought else "source"

    def _without_thoughts(self, turns: list[Converted], *, earlier: bool) -> list[Converted]:
        if self.format.kind != "reasoning":
            return turns
        stripped = {*range(1, len(turns) - 2, 2)} if earlier else set()
        if self.options.removes_thoughts:
            stripped.add(len(turns) - 1)
        return [self._without_thought(turn) if at in stripped else turn for at, turn in enumerate(turns)]

    def _without_thought(self, answer: Converted) -> Converted:
        piece, kept, done = answer.pieces[0], [], 0
        for block in blocks(piece.text, *self.format.thought_words):
            start = piece.text.index(block, done)
            kept.append(piece.text[done:start])
            done = start + len(block)
        text = "".join([*kept, piece.text[done:]]).lstrip("\n")
        is_tail = piece.text.endswith(text)
        rest = piece._replace(text=text, offset=len(piece.text) - len(text)) if is_tail else Piece(text, piece.role)
        return Converted(answer.kind, (rest,))


def _only_last_reply(sequence: Draft) -> None:
    sequence.layout = sequence.layout.with_targets([sequence.layout.replies[-1].turn])
