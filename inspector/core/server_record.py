"""What a server said, in the form that a case holds. It has no address, so no case can make us call one."""

from typing import Literal

from pydantic import Field

from inspector.core.case import Settings, TokenId

ServerKind = Literal["ollama", "llama.cpp", "vllm"]


class ServerAnswer(Settings):
    text: str | None = None
    ids: list[TokenId] | None = None
    """Ollama gives only the text."""
    refusal: str | None = None


class ServerRecord(Settings):
    """A field is None where the server does not tell."""

    kind: ServerKind
    name: str
    """As a sentence names it: "Ollama 0.24.0 with tuned:latest"."""
    modelfile: str | None = None
    architecture: str | None = None
    start_ids: list[TokenId] | None = None
    """Put before every prompt."""
    stop_ids: list[TokenId] | None = None
    notes: list[str] = Field(default_factory=list)
    """What is approximated."""
    answers: dict[str, ServerAnswer] = Field(default_factory=dict)
    """By the checksum of what was asked, so that an edited row finds no stale answer."""
