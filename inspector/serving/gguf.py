"""What llama.cpp would do with a GGUF, with no server."""

from contextlib import suppress
from pathlib import Path

from inspector.core.access import Access
from inspector.core.case import Lane, ServerAnswer, ServerRecord
from inspector.core.engine import Engine
from inspector.core.example import Chat, Message
from inspector.core.rendering import RenderError, whole
from inspector.engines import load
from inspector.engines.gguf_header import read_metadata
from inspector.engines.gguf_markers import markers
from inspector.engines.sources import Files
from inspector.serving.question import Question
from inspector.templates.lane_tokenizer import LaneTokenizer

_CHATML = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{{ '<|im_start|>assistant\\n' }}"
)


class Gguf:
    def __init__(self, source: str, access: Access) -> None:
        self._lane, self._access = Lane(tokenizer=source), access
        self._loaded = engine, files = load(self._lane, access)
        metadata = read_metadata(files.path) if isinstance(files, Files) and is_gguf(files.path) else {}
        notes = ["llama.cpp is modelled from the GGUF. For tools and reasoning it has code of its own: give its URL."]
        notes += ["The GGUF has no chat template, so llama.cpp uses ChatML."] * (not engine.templates)
        self.record = ServerRecord(
            kind="llama.cpp",
            name=files.name if files else source,
            is_running=False,
            architecture=str(metadata.get("general.architecture", "")) or None,
            start_ids=[*engine.wrapping.prefix],
            stop_ids=[*(engine.stop_ids or ())],
            notes=[*notes, *engine.approximations],
        )

    def ask(self, question: Question) -> ServerAnswer:
        tokenizer = LaneTokenizer(self._lane, self._access, self._loaded)
        engine, wrapping = tokenizer.engine, tokenizer.engine.wrapping
        chat = Chat("served", tuple(map(Message, question.messages)), question.tools, question.template_args)
        try:
            text = tokenizer.render(whole(chat, add_generation_prompt=True), tokenizer.template(chat) or _CHATML)
        except RenderError as error:
            return ServerAnswer(refusal=str(error))
        # llama.cpp takes the start token off the text, where it is going to add one.
        text = text.removeprefix(engine.spelling(wrapping.prefix))
        return ServerAnswer(text=text, ids=[*wrapping.prefix, *tokenizer.encode(text).ids, *wrapping.suffix])


def is_gguf(path: Path) -> bool:
    """A pipe is never opened, since what is read of it would be lost."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(4) == b"GGUF"
    return False


def stops_by_spelling(engine: Engine) -> tuple[int, ...]:
    """Where any GGUF of this tokenizer stops, whatever it declares."""
    return markers(engine.added_ids, {}, None).stops
