"""Fixes whose code is a whole Modelfile."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

from inspector import recipes
from inspector.core.batch import Batch
from inspector.core.errors import InspectorError
from inspector.core.example import Chat, Example, Message
from inspector.core.fix import Fix
from inspector.core.rendering import whole
from inspector.core.sequence import TokenSequence
from inspector.core.serving import Prompt, prompt_ends
from inspector.inputs.rows import read_example
from inspector.serving import ollama
from inspector.serving.modelfile import Modelfile, read_modelfile
from inspector.serving.modelfile_writer import edited, rewrites
from inspector.serving.question import Question
from inspector.templates.lane_tokenizer import LaneTokenizer


@dataclass(frozen=True)
class ModelfileFixes:
    build: Callable[[LaneTokenizer, Example], Batch]
    batch: Batch
    modelfile: Modelfile
    start_ids: tuple[int, ...]

    def with_stops(self, stops: Sequence[str], summary: str) -> Fix:
        return _fix(summary, edited(self.modelfile, {"PARAMETER stop": stops}))

    def with_context(self, tokens: int) -> Fix:
        return _fix(f"raise num_ctx to {tokens}", edited(self.modelfile, {"PARAMETER num_ctx": [str(tokens)]}))

    def as_trained(self, prompt: Prompt, stops: Sequence[str], closer: str) -> Iterator[Fix]:
        stopping = read_modelfile(edited(self.modelfile, {"PARAMETER stop": stops}))
        start = self._tokenizer.engine.spelling(self.start_ids)

        def trained(question: Question) -> str | None:
            text = self._trained_text(prompt, question)
            return text and text.removeprefix(start)

        for summary, text in rewrites(stopping, trained, closer, self._tokenizer.access):
            shipped = self._tokenizer.shipped_template() or ""
            is_passed_over = ollama.may_prefer_jinja(read_modelfile(text).value("TEMPLATE"), shipped)
            yield _fix(summary + f", and start Ollama with {ollama.FORCE_TEMPLATE}" * is_passed_over, text)

    @property
    def _tokenizer(self) -> LaneTokenizer:
        return cast(LaneTokenizer, self.batch.tokenizer)

    def _trained_text(self, prompt: Prompt, question: Question) -> str | None:
        """What would stand before the reply, had the row held these messages."""
        document, tokenizer = prompt.trained, self._tokenizer
        if document.chat is None:
            before, own, after = _text_before(document, prompt.ends.start, tokenizer).rpartition(_content(prompt.chat))
            return before + question.messages[0]["content"] + after if own and len(question.messages) == 1 else None
        if document.recovery is None:
            return self._by_the_recipe(question, prompt.chat)
        chat = Chat("probe", tuple(map(Message, question.messages)), None, prompt.chat.template_args)
        text = tokenizer.attempt(whole(chat, add_generation_prompt=True))
        lead = tokenizer.engine.spelling([document.ids[at] for at in range(prompt.ends.start) if _leads(document, at)])
        return text and lead + text

    def _by_the_recipe(self, question: Question, own: Chat) -> str | None:
        tokenizer = self._tokenizer
        row = {"messages": [*question.messages, {"role": "assistant", "content": "Yes."}]}
        with suppress(InspectorError):
            lane = recipes.without_data_options(tokenizer.lane).edited(
                {"max_length": None, "template_args": own.template_args}
            )
            batch = self.build(LaneTokenizer(lane, tokenizer.access), read_example(row, tokenizer.access.limits))
            for document in batch.sequences[:1]:
                for reply in document.layout.replies[-1:]:
                    return _text_before(document, prompt_ends(document, reply).start, tokenizer)
        return None


def _fix(summary: str, text: str) -> Fix:
    return Fix(summary, text, {"model": {"serving_template": text}})


def _content(chat: Chat) -> str:
    return str(chat.messages[0].fields["content"])


def _leads(document: TokenSequence, at: int) -> bool:
    return document.inserted.get(at, "padding") != "padding" and document.starts[at] == 0


def _text_before(document: TokenSequence, position: int, tokenizer: LaneTokenizer) -> str:
    """With the tokens that stand for no text spelt out.

    The reply's first token may hold the prompt's last characters too. Those stay, since another reply need not merge
    with them. Only a space does so with nearly every word.
    """
    parts, done = [], 0
    for at in range(position):
        if document.inserted.get(at, "padding") != "padding":
            parts += [document.text[done : document.starts[at]], tokenizer.engine.text(document.ids[at])]
            done = document.starts[at]
    end = document.ends[position - 1] if position else 0
    seams = (reply.start if reply.seam is None else reply.seam for reply in document.layout.replies)
    seam = next((at for at in seams if position < len(document) and end < at < document.ends[position]), end)
    return "".join(parts) + document.text[done:end] + document.text[end:seam].removesuffix(" ")
