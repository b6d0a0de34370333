"""Rewrites a Modelfile so that Ollama sends the prompts that the model was trained on."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from inspector.core.access import Access
from inspector.core.errors import InspectorError
from inspector.core.overlap import shared_prefix
from inspector.core.rendering import RenderError
from inspector.serving import ollama
from inspector.serving.modelfile import Modelfile, instruction, read_modelfile
from inspector.serving.question import Question

TrainedPrompt = Callable[[Question], str | None]
"""The text before the reply in training, less what Ollama puts first by itself. None for a chat that is refused."""

_WHOLE_TEMPLATE = "give the Modelfile the template of training"
_MARK = re.compile(r"Probe\d(?:system|user|assistant)")
_UNWRITABLE = re.compile(r'\{(?![\n !#-z|-~])|"(?="")|[^\n -~]')


def _probe(*roles: str) -> Question:
    return Question(tuple({"role": role, "content": f"Probe{at}{role}"} for at, role in enumerate(roles)))


_FIRST, _WITH_SYSTEM, _SECOND = _probe("user"), _probe("system", "user"), _probe("user", "assistant", "user")
_PROBES = (_FIRST, _WITH_SYSTEM, _SECOND, _probe("system", *("user", "assistant") * 2, "user"))


class Rewrite(NamedTuple):
    summary: str
    text: str


def rewrites(modelfile: Modelfile, trained: TrainedPrompt, closer: str, access: Access) -> Iterator[Rewrite]:
    """The smallest change first. Each gives the trained text for chats of one to three turns, with and without a system
    message, so that it is not right for one row only. `closer` ends a trained reply."""
    prompts = [trained(probe) for probe in _PROBES]
    first, with_system, second = (_between_messages(*pair) for pair in zip(_PROBES[:3], prompts, strict=False))
    if not first:
        return
    system = _default_system(first, with_system)
    own = modelfile.value("TEMPLATE")
    changes = [("set SYSTEM as in training" if system else "remove SYSTEM", own, system)]
    if "\r\n" in own:
        changes.append(("save the Modelfile with LF line ends", own.replace("\r\n", "\n"), system))
    if prompts[2] is None:  # A format for one exchange.
        template = f"{_text(first[0])}{{{{ .Prompt }}}}{_text(first[1])}{{{{ .Response }}}}{_text(closer)}"
        changes.append((_WHOLE_TEMPLATE, template, ""))
    elif second:
        template = _template(first, with_system, second, closer, has_default=bool(system))
        changes.append((_WHOLE_TEMPLATE, template, system))
    for summary, template, system in changes:
        text = edited(modelfile, {"TEMPLATE": [template], "SYSTEM": [system] if system else []})
        if _gives(text, prompts, access):
            yield Rewrite(summary, text)


def edited(modelfile: Modelfile, changes: Mapping[str, Sequence[str]]) -> str:
    """With other values for such heads as `SYSTEM` and `PARAMETER stop`. All else stays, with LF between the lines."""
    pending, parts, at = dict(changes), [], 0
    for each in modelfile.instructions:
        head = f"{each.keyword} {each.name}".strip()
        parts.append(modelfile.text[at : each.start].replace("\r\n", "\n"))
        if head in changes:
            parts += [instruction(head, value) for value in pending.pop(head, ())]
        else:
            parts.append(modelfile.text[each.start : each.end].rstrip("\r\n") + "\n")
        at = each.end + modelfile.text.startswith("\r\n", each.end - 1)
    parts += [f"{line}\n" for line in modelfile.text[at:].splitlines()]
    return "".join(parts) + "".join(instruction(head, value) for head, values in pending.items() for value in values)


def _gives(text: str, prompts: Sequence[str | None], access: Access) -> bool:
    try:
        modelfile = read_modelfile(text)
        return all(
            prompt in (None, ollama.render(modelfile, probe, access).text)
            for probe, prompt in zip(_PROBES, prompts, strict=True)
        )
    except (InspectorError, RenderError):
        return False


def _between_messages(probe: Question, prompt: str | None) -> list[str] | None:
    """What the template writes before, between and after the messages, if it writes each once and in order."""
    is_plain = prompt is not None and _MARK.findall(prompt) == [message["content"] for message in probe.messages]
    return _MARK.split(prompt or "") if is_plain else None


def _default_system(first: list[str], with_system: list[str] | None) -> str:
    """What stands in the system message's place when a chat has none, if a SYSTEM line can hold it."""
    if not with_system:
        return ""
    found = re.fullmatch(f"{re.escape(with_system[0])}(.+){re.escape(with_system[1])}", first[0], re.DOTALL)
    is_writable = found and '"""' not in found[1] and found[1].replace("\n", "").isprintable()
    return found[1] if found and is_writable else ""


def _template(
    first: list[str], with_system: list[str] | None, second: list[str], closer: str, has_default: bool
) -> str:
    opening, generation = first
    _, to_reply, to_question, _ = second
    # Where the turns have headers and closers, these are kept together, for the sake of the reader.
    closing = re.match(rf"\s*{re.escape(closer)}\s*", to_question)
    user_header = to_question[closing.end() :] if closing else ""
    if not all(text.endswith(user_header) for text in (opening, *(with_system or ())[1:2])):
        user_header = ""
    reply_closer = to_question.removesuffix(user_header)
    shared = generation[: shared_prefix(to_reply, generation)]
    user_closer = reply_closer if shared.startswith(reply_closer) else shared * (shared in (to_reply, generation))
    start = _text(opening.removesuffix(user_header))
    if with_system:
        system = f"{_text(with_system[0])}{{{{ .System }}}}{_text(with_system[1].removesuffix(user_header))}"
        otherwise = f"{{{{ else }}}}{start}" if start and not has_default else ""
        start = f"{{{{ if .System }}}}{system}{otherwise}{{{{ end }}}}"
    parts = (
        start,
        '{{ range .Messages }}{{ if eq .Role "user" }}',
        f"{_text(user_header)}{{{{ .Content }}}}{_text(user_closer)}",
        '{{ else if eq .Role "assistant" }}',
        f"{_text(to_reply.removeprefix(user_closer))}{{{{ .Content }}}}{_text(reply_closer)}",
        "{{ end }}{{ end }}",
        _text(generation.removeprefix(user_closer)),
    )
    return "".join(parts)


def _text(literal: str) -> str:
    """Spells as a Go string each character that would open an action or end the quotes, or that Ollama drops."""

    def spelt(found: re.Match[str]) -> str:
        character = found[0]
        if not character.isascii() and character.isprintable():
            return character
        escaped = json.dumps(character) if ord(character) < 0x10000 else f'"\\U{ord(character):08x}"'
        return f"{{{{ {escaped} }}}}"

    return _UNWRITABLE.sub(spelt, literal)
