"""What transformers, and the servers built on it, would send to the model that is saved in a folder."""

from pathlib import Path

from inspector.core.access import Access
from inspector.core.case import Lane, ServerAnswer, ServerRecord
from inspector.core.errors import InspectorError
from inspector.core.rendering import RenderError
from inspector.engines import load
from inspector.serving.question import Question
from inspector.templates.lane_tokenizer import LaneTokenizer


class ModelFolder:
    def __init__(self, folder: Path, access: Access) -> None:
        self._lane, self._access = Lane(tokenizer=str(folder)), access
        self._loaded = engine, _ = load(self._lane, access)
        name = folder.resolve().name
        if not engine.templates:
            raise InspectorError(
                f"The folder {name} has no chat template, so a server refuses every chat. Save the tokenizer that you "
                "trained with there, or give the server's own template."
            )
        declared = engine.stop_ids or [token for token in [engine.eos_id] if token is not None]
        self.record = ServerRecord(
            kind="transformers",
            name=f"the model in {name}",
            is_running=False,
            stop_ids=[*declared],
            notes=[*engine.approximations],
        )

    def ask(self, question: Question) -> ServerAnswer:
        tokenizer = LaneTokenizer(self._lane, self._access, self._loaded)
        try:
            text = tokenizer.render(question.for_jinja())
        except RenderError as error:
            return ServerAnswer(refusal=str(error))
        return ServerAnswer(text=text, ids=tokenizer.encode(text).ids)
