"""Asks a running Ollama, llama.cpp, vLLM, SGLang or TGI server what it would send to its model."""

import ast
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from inspector.core.access import Access
from inspector.core.case import ServerAnswer, ServerKind, ServerRecord
from inspector.core.controls import worded
from inspector.core.errors import InspectorError, unknown_name
from inspector.core.printable import listing
from inspector.serving.connection import LOADING_SECONDS, Connection, HttpReply, ServerLoading, TooSlow
from inspector.serving.modelfile import instruction
from inspector.serving.question import Question, Server

_QUICK_SECONDS, _RETRY_SECONDS = 2, 0.5


def connect(url: str, model: str | None, access: Access) -> Server:
    """Raises `ServerLoading` until the model is loaded."""
    connection = Connection(url, access)
    listed = connection.call("/v1/models")
    _check_loaded(listed, connection)
    cards = listed.get("data") if isinstance(listed.get("data"), list) else []
    owners = {str(card["id"]): card.get("owned_by") for card in cards if isinstance(card, dict) and "id" in card}
    try:
        for owner, server in (("llamacpp", _LlamaCpp), ("vllm", _Vllm), ("sglang", _Sglang)):
            if owner in owners.values():
                return server(connection, _chosen(model, [*owners], connection))
        if listed.get("object") == "list" and (version := connection.call("/api/version").get("version")):
            return _Ollama(connection, _chosen(model, [*owners], connection), str(version))
        if connection.call("/info").get("router") == "text-generation-router":
            return _Tgi(connection, _chosen(model, [*owners], connection))
    except (ValueError, TypeError, KeyError, SyntaxError):
        raise _unknown_kind(connection) from None
    raise _unknown_kind(connection)


def connect_when_loaded(
    url: str, model: str | None, access: Access, tell: Callable[[str], object] = lambda notice: None
) -> Server:
    """`tell` is called once if there is a wait."""
    deadline, is_told = time.monotonic() + LOADING_SECONDS, False
    while True:
        try:
            return connect(url, model, access)
        except ServerLoading as loading:
            if time.monotonic() > deadline:
                raise InspectorError(
                    f"{loading} That has taken {LOADING_SECONDS // 60} minutes: check its log."
                ) from None
            if not is_told:
                tell(str(loading))
            is_told = True
            time.sleep(_RETRY_SECONDS)


def _unknown_kind(connection: Connection) -> InspectorError:
    return InspectorError(
        f"{connection.url} does not answer as Ollama, llama.cpp, vLLM, SGLang or TGI does. Check the port, or give the "
        "server's chat template or GGUF."
    )


def _check_loaded(reply: HttpReply, connection: Connection) -> None:
    if reply.status == 503 and reply.get("error", "type") == "unavailable_error":
        raise ServerLoading(f"llama.cpp at {connection.url} is loading its model.")


def _chosen(wanted: str | None, names: Sequence[str], connection: Connection) -> str:
    if not names:
        raise InspectorError(f"{connection.url} has no model. Create one, as with `ollama create`.")
    if not wanted:
        if len(names) == 1:
            return names[0]
        place = worded(command="with --serving-model", page="under “Model on that server”")
        raise InspectorError(f"{connection.url} has {listing([*names])}. Name one {place}.")
    matches = [name for name in names if name.lower() in (wanted.lower(), f"{wanted.lower()}:latest")]
    if not matches:
        raise InspectorError(unknown_name("served model", wanted, names))
    return matches[0]


class _Remote:
    def __init__(self, connection: Connection, model: str) -> None:
        self._connection, self._model = connection, model
        self._answers: dict[str, ServerAnswer] = {}

    def ask(self, question: Question) -> ServerAnswer:
        """Each lane and each fix that is tried may ask the same again."""
        if (checksum := question.checksum) not in self._answers:
            self._connection.start_clock()
            try:
                self._answers[checksum] = self._answer(question)
            except _Refused as refusal:
                self._answers[checksum] = ServerAnswer(refusal=str(refusal))
            except (ValueError, TypeError):
                raise _unknown_kind(self._connection) from None
        return self._answers[checksum]

    def _answer(self, question: Question) -> ServerAnswer:
        raise NotImplementedError

    def _post(self, path: str, *, seconds: float | None = None, **body: Any) -> HttpReply:
        reply = self._connection.call(path, {"model": self._model, **body}, seconds=seconds)
        _check_loaded(reply, self._connection)
        if reply.status == 200:
            return reply
        if reply.status in (400, 422, 500):
            raise _Refused(reply.complaint)
        raise InspectorError(f"{self._connection.url} cannot answer at {path}: {reply.complaint}. Check its log.")

    def _file_name(self) -> str:
        """A model is often named by its path, which a shared case should not show."""
        return self._model.replace("\\", "/").rstrip("/").rpartition("/")[2]


class _Refused(InspectorError):
    """The server will not answer this request, though it may answer others."""


class _LlamaCpp(_Remote):
    def __init__(self, connection: Connection, model: str) -> None:
        super().__init__(connection, model)
        properties = connection.call(f"/props?{urlencode({'model': model})}")
        _check_loaded(properties, connection)
        stop_ids = self._stop_ids()
        notes = [] if stop_ids else ["llama.cpp did not list its stop tokens, so those of the tokenizer are assumed."]
        self.record = ServerRecord(
            kind="llama.cpp",
            name=f"llama.cpp with {self._file_name()}",
            start_ids=self._post("/tokenize", content="", add_special=True).get("tokens"),
            stop_ids=stop_ids,
            notes=notes,
        )

    def _stop_ids(self) -> list[int] | None:
        """Told to ignore its stop tokens, the server lists them among its biases. It reads one token to say so."""
        with suppress(TooSlow, _Refused):
            reply = self._post("/completion", prompt=[0], n_predict=0, ignore_eos=True, seconds=_QUICK_SECONDS)
            biases = reply.get("generation_settings", "logit_bias") or []
            return [bias["token"] for bias in biases if bias["bias"] is None] or None
        return None

    def _answer(self, question: Question) -> ServerAnswer:
        text = self._post("/apply-template", **question.for_openai()).get("prompt")
        ids = self._post("/tokenize", content=text, add_special=True, parse_special=True).get("tokens")
        return ServerAnswer(text=text, ids=[*ids])


class _OnModelFolder(_Remote):
    kind: ServerKind
    title: str

    def __init__(self, connection: Connection, model: str) -> None:
        super().__init__(connection, model)
        note = f"{self.title} does not tell its stop ids, so those in the tokenizer's own files are assumed."
        self.record = ServerRecord(kind=self.kind, name=f"{self.title} with {self._file_name()}", notes=[note])


class _Vllm(_OnModelFolder):
    kind, title = "vllm", "vLLM"

    def _answer(self, question: Question) -> ServerAnswer:
        request = question.for_openai(("reasoning", "reasoning_content"))  # Older releases read the second.
        ids = [*self._post("/tokenize", **request, add_generation_prompt=True).get("tokens")]
        return ServerAnswer(text=self._post("/detokenize", tokens=ids).get("prompt"), ids=ids)


class _Sglang(_OnModelFolder):
    kind, title = "sglang", "SGLang"

    def _answer(self, question: Question) -> ServerAnswer:
        ids = [*self._post("/tokenize", **question.for_openai()).get("tokens")]
        return ServerAnswer(text=self._post("/detokenize", tokens=ids, skip_special_tokens=False).get("text"), ids=ids)


class _Tgi(_OnModelFolder):
    kind, title = "tgi", "TGI"

    def _answer(self, question: Question) -> ServerAnswer:
        reply = self._post("/chat_tokenize", **question.for_openai())
        ids = [dict(token).get("id", -1) for token in reply.get("tokenize_response")]
        return ServerAnswer(text=reply.get("templated_text"), ids=ids)


class _Ollama(_Remote):
    def __init__(self, connection: Connection, model: str, version: str) -> None:
        super().__init__(connection, model)
        self._version = version
        shown = self._post("/api/show")
        if shown.get("remote_host"):
            raise InspectorError(f"Ollama passes {model} on to another host. Name a model that it runs itself.")
        facts = {key.rpartition(".")[2]: value for key, value in dict(shown.get("model_info") or {}).items()}
        declared = (facts.get("eos_token_id"), facts.get("eot_token_id"), *(facts.get("eos_token_ids") or ()))
        adds_start = facts.get("add_bos_token")
        self.record = ServerRecord(
            kind="ollama",
            name=f"Ollama {version} with {model}",
            modelfile=self._modelfile(shown),
            architecture=facts.get("architecture"),
            start_ids=None if adds_start is None else [facts.get("bos_token_id", 1)] * adds_start,
            stop_ids=[token for token in dict.fromkeys(declared) if token is not None],
        )
        try:
            self._post("/api/chat", messages=[], stream=False, seconds=_QUICK_SECONDS)
        except TooSlow:
            raise ServerLoading(f"Ollama at {connection.url} is loading {model}.") from None
        except _Refused as refusal:
            raise InspectorError(f"Ollama cannot load {model}: {refusal}") from None

    def _modelfile(self, shown: HttpReply) -> str:
        """Ollama's own text of it names paths on the server, and does not always read back."""
        lines = [instruction("FROM", self._model), instruction("TEMPLATE", shown.get("template") or "")]
        lines += [instruction("SYSTEM", shown.get("system"))] if shown.get("system") else []
        built_in = (line.split() for line in str(shown.get("modelfile")).splitlines())
        lines += [instruction(*words) for words in built_in if len(words) == 2 and words[0] in ("RENDERER", "PARSER")]
        for line in (shown.get("parameters") or "").splitlines():
            name, value = line.split(maxsplit=1)
            lines.append(instruction(f"PARAMETER {name}", ast.literal_eval(value) if name == "stop" else value))
        lines += [instruction(f"MESSAGE {each['role']}", each["content"]) for each in shown.get("messages") or ()]
        return "".join(lines)

    def _answer(self, question: Question) -> ServerAnswer:
        # A release that lacks the field generates instead, so the reply is capped.
        only_render: dict[str, Any] = {"_debug_render_only": True, "stream": False, "options": {"num_predict": 1}}
        reply = self._post("/api/chat", **question.for_ollama(), **only_render)
        if reply.get("_debug_info") is None:
            raise InspectorError(
                f"Ollama {self._version} generated a token instead of showing its prompt. Update it, or give the "
                f"Modelfile that `ollama show --modelfile {self._model}` prints."
            )
        return ServerAnswer(text=reply.get("_debug_info", "rendered_template") or "")
