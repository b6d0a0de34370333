"""Says how a served prompt differs from the trained one, how much that matters, and what to change."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from inspector.core.finding import Finding
from inspector.core.fix import Fix
from inspector.core.markers import MARKER_SHAPE, REASONING_TAGS
from inspector.core.printable import count, shorten
from inspector.core.sequence import TokenSequence
from inspector.core.serving import Prompt, Serving
from inspector.rules.document import Document, first_parting, one, place, spelt
from inspector.rules.stops import modelfile_stops

EMPTY_REASONING = re.compile(
    r"\s*(?:" + "|".join(rf"{re.escape(opener)}\s*{re.escape(closer)}" for opener, closer in REASONING_TAGS) + r")\s*"
)
DATE = re.compile(
    r"(?:cutting knowledge date|knowledge cut-?off(?: date)?|today(?:'s)? date|current date): [\w ,/-]{4,30}\.?\s*",
    re.IGNORECASE,
)
_TOKENS_AT_A_SEAM = 2
_MARKER = f"(?:{MARKER_SHAPE.pattern})"
_EMPTY_SYSTEM_TURNS = [re.compile(rf"{_MARKER}system\s*(?:{_MARKER}\s*){{{markers}}}") for markers in (1, 2)]
_NEW_TEMPLATE = {
    "jinja": "Serve with the template that you trained with, or train with the serving one.",
    "llama.cpp": "Start `llama-server` with `--jinja --chat-template-file FILE`, naming the template that you trained "
    "with. Or save that template with the model and convert it again.",
    "vllm": "Start vLLM with `--chat-template FILE`, naming the template that you trained with, or save that template "
    "with the model.",
    "sglang": "Start SGLang with `--chat-template FILE`, naming the template that you trained with, or save that "
    "template with the model.",
    "tgi": "Save the template that you trained with in the model's `tokenizer_config.json`.",
    "transformers": "Save the tokenizer that you trained with, and its template, in the model's folder.",
    "ollama": "No Modelfile could be written for this format. Serve the GGUF with `llama-server --jinja`, which takes "
    "the Jinja template that you trained with.",
}


class Difference(NamedTuple):
    position: int
    """In the trained sequence."""
    sentence: str
    effect: str
    is_mild: bool

    @property
    def message(self) -> str:
        return f"{self.sentence} {self.effect}"


def difference(
    document: Document,
    sequence: TokenSequence,
    start: int,
    trained: Sequence[int],
    served: Sequence[int],
    names: tuple[str, str],
) -> Difference | None:
    """`trained` stands in `sequence` from `start` on. `names` are of the two sides, as subjects of a sentence."""
    found = first_parting(document, trained, served)
    if found is None:
        return None
    at, ours, theirs = found
    position = min(start + at, len(sequence) - 1)
    sentence = f"{_where(sequence, position)}, {names[0]} has {ours} where {names[1]} has {theirs}."
    mild = _mild_cause(document.engine.spelling(trained), document.engine.spelling(served))
    if mild:
        return Difference(
            position, sentence, f"The prompts differ only in {mild}, which seldom does harm.", is_mild=True
        )
    return Difference(position, sentence, "The model is tuned on a prompt that it will not get.", is_mild=False)


def _where(sequence: TokenSequence, position: int) -> str:
    character = sequence.starts[position]
    segment = next((segment for segment in sequence.layout.segments if segment.end > character), None)
    if segment is None:
        return "At the end"
    return f"{'In' if segment.start <= character else 'Before'} {place(segment)}"


def _mild_cause(trained: str, served: str) -> str | None:
    """What nearly everyone has who tunes such a model, and lives with."""
    if trained == served:
        return None
    unreasoned = [EMPTY_REASONING.sub("\n", text) for text in (trained, served)]
    if unreasoned != [trained, served] and unreasoned[0] == unreasoned[1]:
        return "an empty reasoning block"
    ours, theirs = undated = [DATE.sub("", text) for text in unreasoned]
    is_alike = ours == theirs or any(
        ours == empty.sub("", theirs, 1) or theirs == empty.sub("", ours, 1) for empty in _EMPTY_SYSTEM_TURNS
    )
    return "a header with the date" if undated != unreasoned and is_alike else None


def served_mismatch(document: Document, serving: Serving, prompt: Prompt) -> Finding | None:
    if prompt.served is None:
        message = (
            f"With {serving.name}, a request with these messages gets an error and no reply: "
            f"{shorten(prompt.refusal or '', 200).rstrip('.')}."
        )
        advice = _ollama_advice(document, serving, prompt) if serving.kind == "ollama" else _NEW_TEMPLATE[serving.kind]
        headline = f"{serving.name} refuses these messages"
        return Finding(
            "warning", headline, message, None, lambda: _fixes(document, serving, prompt), advice, kind="refused"
        )
    if prompt.dropped:
        return _too_long(serving, prompt)
    if (at := prompt.first_difference) is None or _parts_only_at_the_seam(document, prompt, at):
        return None
    if _is_the_own_generation_prompt(document, prompt):
        return None
    start = prompt.trained.documents[0].start
    # A served prompt may fill in more of the reply's opening, so the trained text is followed as far as both agree.
    trained = prompt.trained.ids[start : max(prompt.ends.start, min(start + at, prompt.ends[-1]))]
    found = difference(document, prompt.trained, start, trained, prompt.served.ids, ("training", serving.name))
    if found is None:
        return None
    if document.engine.spelling(trained) == document.engine.spelling(prompt.served.ids):
        advice = (
            "The text is the same, so no template can mend this. Encode the whole chat at once in training, and "
            "compare the two tokenizers with `inspector diff`."
        )
    else:
        advice = _ollama_advice(document, serving, prompt) if serving.kind == "ollama" else _NEW_TEMPLATE[serving.kind]
    return Finding(
        "warning" if found.is_mild else "error",
        f"training and {serving.name} give different ids",
        found.message,
        one(found.position),
        lambda: _fixes(document, serving, prompt),
        advice,
        kind=f"ids:{serving.name}",
    )


def parting_at_the_seam(document: Document) -> Finding | None:
    """For `boundary-merge`, where only the served prompt shows it."""
    serving = document.batch.serving
    prompt = serving.prompts.get(document.sequence) if serving else None
    if not (serving and isinstance(prompt, Prompt) and prompt.served) or (at := prompt.first_difference) is None:
        return None
    if not _parts_only_at_the_seam(document, prompt, at):
        return None
    position = prompt.trained.documents[0].start + at
    message = (
        f"With {serving.name}, the prompt ends in {spelt(document.engine, prompt.served.ids[at:])}. In training, that "
        f"text is a part of {document.token(position)}. So the model must go on from ids that it never saw there."
    )
    advice = "End the served prompt where training's last whole token does, as by leaving out a space at its end."
    headline = "the served prompt ends inside a trained token"
    return Finding("warning", headline, message, one(position), advice=advice, kind="served")


def _parts_only_at_the_seam(document: Document, prompt: Prompt, at: int) -> bool:
    """The text is the same, and the reply changes how its last characters are split: the rules about seams say so."""
    trained, ends, served = prompt.trained, prompt.ends, prompt.served.ids[at:] if prompt.served else ()
    position = trained.documents[0].start + at
    if not 0 < len(served) <= _TOKENS_AT_A_SEAM or ends[-1] >= len(trained):
        return False
    rest, start = document.engine.spelling(served), trained.starts[position]
    is_at_the_seam = trained.starts[ends.start] <= start + len(rest) < trained.ends[ends[-1]]
    return is_at_the_seam and trained.text.startswith(rest, start) and served[0] not in document.engine.marker_ids


def _is_the_own_generation_prompt(document: Document, prompt: Prompt) -> bool:
    """The server does as the template of training does, and that template's two ways differ: another rule's matter."""
    turn = len(prompt.chat.messages)
    own = next((each for each in document.sequence.renderings if each.number == turn), None)
    if not (own and own.prompt and own.through and prompt.served) or document.sequence.own_format:
        return False
    is_at_odds = bool(own.missing_header) or not own.through.startswith(own.prompt)
    return is_at_odds and [*prompt.served.ids] == document.tokenizer.encode(own.prompt).ids


def _too_long(serving: Serving, prompt: Prompt) -> Finding:
    message = (
        f"The prompt has {count(len(prompt.trained_ids), 'token')}, more than `num_ctx` allows. Ollama leaves out the "
        f"oldest {count(prompt.dropped, 'message')} without a word, so the model gets less than it was trained with."
    )
    enough = 1 << len(prompt.trained).bit_length()
    fixes = [serving.modelfile.with_context(enough)] if serving.modelfile else []
    advice = f"Write `PARAMETER num_ctx {enough}` in the Modelfile."
    return Finding("warning", "the server drops the oldest messages", message, None, fixes.copy, advice, kind="context")


def _fixes(document: Document, serving: Serving, prompt: Prompt) -> Iterator[Fix]:
    if serving.modelfile:
        read = Document(document.batch, prompt.trained)
        yield from serving.modelfile.as_trained(prompt, *modelfile_stops(read))
    elif serving.kind == "jinja":
        yield from train_with(document.tokenizer.lane.model.serving_template)


def train_with(template: str | None) -> Iterator[Fix]:
    yield Fix("train with the serving template", "tokenizer.chat_template = serving_template", {"template": template})


def _ollama_advice(document: Document, serving: Serving, prompt: Prompt) -> str:
    """Why no Modelfile gives the trained ids."""
    messages, start = prompt.chat.messages, serving.start_ids
    if prompt.trained_ids[: len(start)] != start:
        return (
            f"No template can mend this: Ollama puts {spelt(document.engine, start)} before every prompt, and training "
            "has none. Train with that token, or convert the model with `add_bos_token` set to false."
        )
    if any(before.role == after.role != "tool" for before, after in pairwise(messages)):
        return (
            "No template can mend this: Ollama joins messages of one role that follow each other, with a blank line "
            "between. Join them in your rows too."
        )
    if prompt.chat.tools or any(message.fields.get("tool_calls") for message in messages):
        return (
            "No Modelfile is written for tools, whose JSON Ollama spells in its own way. Serve the GGUF with "
            "`llama-server --jinja`, which takes the Jinja template that you trained with."
        )
    contents = (message.fields.get("content") for message in messages)
    if any(isinstance(text, str) and text not in prompt.trained.text for text in contents):
        return (
            "No template can mend this: training trims or edits a message, and Ollama's templates cannot. Have your "
            "client send the text as it was trained."
        )
    return _NEW_TEMPLATE["ollama"]
