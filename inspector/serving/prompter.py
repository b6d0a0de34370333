"""A lane's serving fields, as one thing that answers a question with a prompt."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from inspector.core.batch import Remark, Unread
from inspector.core.case import SHIPPED, ServerAnswer
from inspector.core.controls import worded
from inspector.core.errors import InspectorError
from inspector.core.printable import quote, shorten
from inspector.core.rendering import RenderError
from inspector.core.serving import ServingKind
from inspector.serving import ollama
from inspector.serving.gguf import stops_by_spelling
from inspector.serving.modelfile import Modelfile, instruction, is_modelfile, read_modelfile
from inspector.serving.question import Question
from inspector.templates.lane_tokenizer import LaneTokenizer

_GO_ACTION = re.compile(r"\{\{-?\s*(?:\$|\.[A-Z]|(?:if|range|with)\s|end\s*-?\}\})")
_COMPARED = 100
_GREETING = Question(({"role": "user", "content": "Hi"},))


class Answer(NamedTuple):
    text: str = ""
    ids: tuple[int, ...] = ()
    """With the start tokens that the server adds."""
    refusal: str | None = None
    dropped: int = 0


class Unusable(Exception):
    def __init__(self, headline: str, message: str, advice: str, *, kind: str) -> None:
        self.remark = Unread(headline, message, advice, kind=kind)


class OtherVocabulary(Exception):
    """Under the lane's tokenizer, the server's ids do not spell the text that it encoded."""


class OutsideSample(Exception):
    """An audit did not ask the server about this row."""


class Prompter:
    """A template in `serving_template` goes before a server's answers: that is how a fix is tried."""

    def __init__(self, tokenizer: LaneTokenizer) -> None:
        """Raises `Unusable`."""
        self._tokenizer, model = tokenizer, tokenizer.lane.model
        self._template = None if model.serving_template == SHIPPED else model.serving_template
        self._record = model.server
        self.answers: dict[str, ServerAnswer] = {}
        """Those of the server that were used."""
        self.remarks: list[Remark] = []
        self.is_asked = self._template is None
        self.modelfile = self._modelfile()
        self.kind: ServingKind = "ollama" if self.modelfile else "jinja"
        self.name = "the Modelfile" if self.modelfile else "the serving template"
        if self._record and self.is_asked:
            self.kind, self.name = self._record.kind, self._record.name
        self.remarks += self._approximations()

    def check_template(self) -> None:
        """Raises `Unusable`. For a row that asks nothing, which must not hide a template that does not parse."""
        if not self.is_asked:
            self.answer(_GREETING)

    @property
    def start_ids(self) -> tuple[int, ...]:
        if self.kind == "jinja":
            return ()
        if self._record and self._record.start_ids is not None:
            return tuple(self._record.start_ids)
        engine = self._tokenizer.engine
        return tuple(token for token in engine.wrapping.prefix[:1] if self.kind == "ollama" and token == engine.bos_id)

    @property
    def start_text(self) -> str:
        return self._tokenizer.engine.spelling(self.start_ids)

    @property
    def stop_ids(self) -> tuple[int, ...] | None:
        told, engine = self._record and self._record.stop_ids, self._tokenizer.engine
        if self.kind in ("jinja", "vllm", "sglang", "tgi"):
            return None
        if self.kind == "transformers" or (told and self.kind == "llama.cpp"):
            return tuple(told or ())
        declared = told or [token for token in [engine.eos_id] if token is not None]
        return tuple(dict.fromkeys([*declared, *stops_by_spelling(engine)]))

    @property
    def knows_stop_ids(self) -> bool:
        return bool(self._record and self._record.stop_ids)

    def answer(self, question: Question) -> Answer:
        """Raises `Unusable`."""
        try:
            if self.is_asked:
                return self._asked(question)
            return self._by_modelfile(self.modelfile, question) if self.modelfile else self._by_jinja(question)
        except RenderError as error:
            if error.kind not in ("syntax", "limit"):
                return Answer(refusal=str(error))
            language = "a Go template" if self.modelfile else "Jinja"
            fault = f"does not parse as {language}" if error.kind == "syntax" else "was stopped"
            raise Unusable(
                f"{self.name} {fault}",
                f"Serving was not compared with training, because {self.name} {fault}: {shorten(str(error), 200)}.",
                "Mend the template, or give the URL of the running server.",
                kind=f"serving:{fault}",
            ) from None

    def _encoded(self, text: str, dropped: int = 0) -> Answer:
        is_newer = self.kind == "ollama" and ollama.is_newer(self._record.name if self._record else "")
        if is_newer and self.start_text == "<bos>":
            text = text.removeprefix("<bos>")
        return Answer(text, (*self.start_ids, *self._tokenizer.encode(text).ids), dropped=dropped)

    def _by_jinja(self, question: Question) -> Answer:
        return self._encoded(self._tokenizer.render(question.for_jinja(), self._template))

    def _by_modelfile(self, modelfile: Modelfile, question: Question) -> Answer:
        tokenizer, architecture = self._tokenizer, self._record.architecture if self._record else None
        note = "For a Qwen3 model Ollama also removes `<think>` blocks from past replies, which is not shown."
        if not architecture and ollama.has_past_thinking(question) and note not in self.remarks:
            self.remarks.append(note)
        return self._encoded(
            *ollama.render(
                modelfile,
                question,
                tokenizer.access,
                architecture=architecture,
                count_tokens=lambda text: len(tokenizer.encode(text).ids),
            )
        )

    def _asked(self, question: Question) -> Answer:
        server, checksum = self._tokenizer.lane.live_server, question.checksum
        answer = server.ask(question) if server else self._record and self._record.answers.get(checksum)
        if not answer and self._record and self._record.sampled_rows is not None:
            raise OutsideSample
        if not answer:
            raise Unusable(
                "the server was not asked about these messages",
                f"Serving was not compared with training. This case holds what {self.name} answered about other "
                "messages, and a case never calls a server.",
                f"Give the server's URL or the GGUF again, {worded(command='with --serving', page='under Serving')}.",
                kind="server-not-asked",
            )
        self.answers[checksum] = answer
        if answer.refusal is not None:
            return Answer(refusal=answer.refusal)
        if answer.ids is None:
            return self._encoded(answer.text or "")
        spelt, text = self._tokenizer.engine.spelling(answer.ids[:_COMPARED]), (answer.text or "")[: 8 * _COMPARED]
        words = {*re.findall(r"\w{3,}", spelt.lower())}
        if text and len(words) > 2 and 2 * sum(word in text.lower() for word in words) < len(words):
            raise OtherVocabulary
        return Answer(answer.text or "", tuple(answer.ids))

    def _modelfile(self) -> Modelfile | None:
        text = self._template
        if text is None:
            return _readable(self._record.modelfile if self._record else None)
        if not is_modelfile(text):
            if "{%" in text or not _GO_ACTION.search(text):
                return None
            self.remarks.append(_GO_TEMPLATE_ALONE)
            text = instruction("FROM", "./model.gguf") + instruction("TEMPLATE", text)
        try:
            architecture = (self._record and self._record.architecture) or self._tokenizer.engine.model_type
            ollama.check_modelled(modelfile := read_modelfile(text), architecture)
        except InspectorError as error:
            advice = "Mend the Modelfile, or give the URL of the running server."
            raise Unusable(
                "the Modelfile cannot be used",
                f"Serving was not compared with training. {error}",
                advice,
                kind="modelfile",
            ) from None
        return modelfile

    def _approximations(self) -> Iterator[str]:
        record = self._record
        yield from record.notes if record and self.is_asked else ()
        if self.kind != "ollama":
            return
        how = (
            "Ollama gave the text"
            if self.is_asked
            else f"The Modelfile is rendered as Ollama {ollama.MODELLED_RELEASE} does"
        )
        yield f"{how}, and the ids are this tokenizer's."
        shipped = self._tokenizer.shipped_template() or ""
        if self.modelfile and not self.is_asked and ollama.may_prefer_jinja(self.modelfile.value("TEMPLATE"), shipped):
            yield (
                "From 0.30, Ollama passes over this TEMPLATE and takes the GGUF's own, which has tools or thinking. "
                f"This lane holds for a server that is started with {ollama.FORCE_TEMPLATE}."
            )
        if not (record and record.start_ids is not None):
            yield "The GGUF was not read. It is taken to have this tokenizer's start and end tokens."
        base = self.modelfile.value("FROM") if self.modelfile else ""
        if not record and re.fullmatch(r"\w[\w.:/-]*", base) and not base.lower().endswith((".gguf", ".bin")):
            yield f"If {quote(base)} is a model in Ollama, it may bring a SYSTEM or stop lines that are not shown."


def _readable(text: str | None) -> Modelfile | None:
    try:
        return read_modelfile(text) if text else None
    except InspectorError:
        return None


_GO_TEMPLATE_ALONE = Unread(
    "the serving template is a Go template without its Modelfile",
    "The serving template is not Jinja, but a Go template as Ollama has them. It is rendered as if its Modelfile had "
    "no SYSTEM and no stop line, and both change what the model gets.",
    "Give the whole Modelfile, as `ollama show --modelfile NAME` prints it.",
    kind="go-template",
)
