"""Whether a server sends what was trained, and stops where the model does."""

from collections.abc import Iterator

from inspector.core.case import SHIPPED
from inspector.core.example import Chat, Message
from inspector.core.finding import Finding, Severity
from inspector.core.fix import Fix, Goal
from inspector.core.markers import MARKER_SHAPE, family
from inspector.core.printable import listing, quote, shorten
from inspector.core.rendering import Job, RenderError, whole
from inspector.core.row_fixes import in_standard_shape
from inspector.core.sequence import GUESSED_FORMAT
from inspector.rules import common_fixes, samples
from inspector.rules.document import Document, first_parting, named, one, others
from inspector.rules.end_tokens import closers_of
from inspector.rules.rule import Explanation, NotChecked, document_rule

_ANSWER_HEADINGS = {"Alpaca": "### Response:", "Vicuna": "ASSISTANT:"}
_PROBE = Chat("probe", (Message({"role": "user", "content": "Hi"}),))


@document_rule(
    "stop-token-mismatch",
    Explanation(
        what="The token that closes trained answers is not among the ids at which generation stops.",
        why="The model writes its closer, the server ignores it, and the text runs on into invented turns.",
        fine="The server adds stop ids or strings of its own; give them as `model.stop_token_ids`.",
        fix="Add the closer to `eos_token_id` in the saved generation config and in every export.",
        example=samples.CHAT,
        lane={"model": {"stop_token_ids": [2]}},
    ),
    Goal.SERVED_FORMAT,
    needs="labels",
)
def stop_token_mismatch(document: Document) -> Finding | None:
    closers = [at for at in closers_of(document) if document.sequence.is_trained(at)]
    if closers and document.batch.facts.stop_ids is None:
        raise NotChecked("no generation config gives the stop ids")
    stop_ids = list(document.batch.facts.stop_ids or ())
    ignored = [at for at in closers if not any(token in stop_ids for token in _trained_ending(document, at))]
    if not ignored:
        return None
    token = document.closer_id(ignored[0])
    known = listing([named(document.engine, stop) for stop in stop_ids]) or "no token"
    message = (
        f"Answers end in {named(document.engine, token)}, but generation stops at {known}. It will run on "
        "past the answer."
    )
    wider = [*stop_ids, *dict.fromkeys(map(document.closer_id, ignored))]
    code = f"model.generation_config.eos_token_id = {wider}"
    fix = Fix(f"stop at {quote(document.engine.text(token))} too", code, {"model": {"stop_token_ids": wider}})
    return Finding(
        "error", "generation does not stop at the trained end token", message, one(ignored[0]), lambda: [fix]
    )


def _trained_ending(document: Document, closer: int) -> Iterator[int]:
    """The closer, and each trained control token straight after it: the model writes those too."""
    for at in range(closer, len(document.sequence)):
        if not document.sequence.is_trained(at) or not (
            document.is_blank(at) or document.closer_id(at) in document.engine.marker_ids
        ):
            return
        yield document.closer_id(at)


@document_rule(
    "template-mismatch",
    Explanation(
        what="The same messages give other ids in training than they will when the model is served.",
        why="The model is tuned on prompts that it will never get. A default system turn and a newline are the usual "
        "differences.",
        fine="The Jinja source differs but the ids agree, or you will save your template with the checkpoint.",
        fix="Use one template, save it with the checkpoint, and serve with it.",
        example=samples.CHAT,
        lane={"template": samples.chatml("{{ m.content }}\n"), "model": {"serving_template": SHIPPED}},
    ),
    Goal.SERVED_FORMAT,
)
def template_mismatch(document: Document) -> Finding | None:
    tokenizer, chat = document.tokenizer, document.sequence.chat
    given = tokenizer.lane.model.serving_template
    serving = tokenizer.shipped_template(chat) if given in (None, SHIPPED) else given
    if given is None and not document.is_modelled:
        serving = tokenizer.template(chat)
        if chat is None and document.recovery.departures:
            return _departure(document)
    if chat is None:
        return _other_family(document, serving) if serving and document.example.shape != "tokens" else None
    if serving is None:
        raise NotChecked("the tokenizer ships no template, and no serving template is given")
    if found := _untranslated_roles(document):
        return found
    if not document.is_modelled and given is None:
        return _departure(document)
    follows_lane = document.sequence.own_format in (None, GUESSED_FORMAT)
    is_own_choice = given is None and follows_lane and tokenizer.template(chat) != serving
    label = "the shipped template" if given in (None, SHIPPED) else "the serving template"
    found = _mismatch(document, chat, serving, label, "note" if is_own_choice else "error")
    if found or not document.uses_shipped_template or given is not None:
        return found
    copies = (
        _mismatch(document, chat, copy, f"the copy in {name}", "error")
        for name, copy in document.engine.other_templates.items()
    )
    return next(filter(None, copies), None)


def _departure(document: Document) -> Finding | None:
    departures, sequence = document.recovery.departures, document.sequence
    if departures is None:
        raise NotChecked("the template's headers are plain words, which a message may quote")
    if not departures:
        return None
    start, found, expected, _ = departures[0]
    message = (
        f"The ids have {quote(found)} where the chat template writes {quote(expected)}. A server uses the template, so "
        f"the model is tuned on text that it will not get.{others(len(departures), 'place')}"
    )
    advice = (
        "Build the ids with `tokenizer.apply_chat_template`. If you train with a template of your own, save it with "
        "the model, and give it here with --template."
    )
    tokens = sequence.overlapping(start, start + len(found))
    return Finding("warning", "the ids do not follow the chat template", message, tokens, advice=advice)


def _untranslated_roles(document: Document) -> Finding | None:
    """ShareGPT's `gpt` is written into the header, where the generation prompt will have `assistant`."""
    sequence, segments = document.sequence, document.sequence.layout.segments
    index = next((at for at, segment in enumerate(segments) if segment.role == "gpt"), None)
    if index is None or sequence.masking is None:
        return None
    at = sequence.text.lower().find("gpt", segments[index - 1].end if index else 0, segments[index].start)
    if at < 0:
        return None
    message = (
        "The role `gpt` reaches the template untranslated and is written into the reply's header. A server sends "
        "`user` and `assistant`, so the model is tuned on a prompt that it will not get."
    )
    headline = "ShareGPT's role names are trained as they are"
    example = document.example
    return Finding("error", headline, message, sequence.overlapping(at, at + 3), lambda: in_standard_shape(example))


def _mismatch(document: Document, chat: Chat, serving: str, label: str, severity: Severity) -> Finding | None:
    tokenizer, sequence = document.tokenizer, document.sequence
    if document.is_modelled and not sequence.own_format and serving == tokenizer.template(chat):
        return None
    pairs = [*_both_ways(document, chat, serving)]
    if not pairs:
        try:
            tokenizer.render(whole(chat, add_generation_prompt=True), serving)
        except RenderError as error:
            raise NotChecked(f"{label} does not render these messages: {shorten(str(error), 200)}") from None
        raise NotChecked(f"{label} does not render a prompt for these messages")
    difference = next((found for trained, served in pairs if (found := first_parting(document, trained, served))), None)
    if difference is None:
        return None
    at, trained_text, served_text = difference
    ours = f"The format {quote(sequence.own_format)}" if sequence.own_format else "Training"
    if sequence.own_format == GUESSED_FORMAT:
        ours = "The format that the trainer guesses"
    message = f"{ours} and {label} part at token {at}. Training has {trained_text} where serving has {served_text}."
    message += (
        " That is fine if you serve with your template."
        if severity == "note"
        else " The model is tuned on a prompt that it will not get."
    )

    def fixes() -> Iterator[Fix]:
        if serving == tokenizer.shipped_template(chat):
            yield from common_fixes.shipped_template(tokenizer)
        elif not label.startswith("the copy"):
            yield Fix(
                "train with the serving template", "tokenizer.chat_template = serving_template", {"template": serving}
            )

    leading = sum(1 for position in sequence.inserted if sequence.starts[position] == 0) * (not sequence.own_format)
    position = min(at + leading, len(sequence) - 1)
    return Finding(
        severity,
        f"training and {label} give different ids",
        message,
        one(position),
        tuple if severity == "note" else fixes,
    )


def _both_ways(document: Document, chat: Chat, serving: str) -> Iterator[tuple[list[int], list[int]]]:
    """The ids of the last reply's prompt, then of the whole chat, as trained and as served."""
    tokenizer, sequence = document.tokenizer, document.sequence
    last = document.replies[-1].reply if document.replies else None
    jobs = [Job(chat, last.turn, True)] if last and last.turn else []
    if sequence.own_format or not document.is_modelled:
        served = tokenizer.attempt(jobs[0], serving) if jobs else None
        if last and served is not None:
            end = sequence.overlapping(seam := last.start if last.seam is None else last.seam, seam).start
            end += sum(1 for at in sequence.inserted if at >= end and sequence.starts[at] < seam)
            yield [*sequence.ids[sequence.documents[0].start : end]], tokenizer.encode(served).ids
        return
    jobs.append(whole(chat, add_generation_prompt=True))
    for job in jobs:
        trained, served = tokenizer.attempt(job), tokenizer.attempt(job, serving)
        if trained is not None and served is not None:
            yield ([], []) if trained == served else (tokenizer.encode(trained).ids, tokenizer.encode(served).ids)


def _other_family(document: Document, serving: str) -> Finding | None:
    text = document.sequence.text
    written = family(text)
    opening = text[:200].lstrip()
    is_rendered = _leads_into_answer(document, written) or opening.startswith("[INST]") or MARKER_SHAPE.match(opening)
    if written is None or not is_rendered:
        return None
    served = family(document.tokenizer.attempt(whole(_PROBE, add_generation_prompt=True), serving) or "")
    if served is None:
        raise NotChecked("the serving template's format is none that the inspector knows")
    # GLM's own tokenizer adds the `[gMASK]` that tells its turns from Zephyr's.
    if served == written or (served, written) == ("GLM", "Phi-3 or Zephyr"):
        return None
    message = (
        f"The text is already rendered in the {written} format, but the model is served in the {served} format. Give "
        "the row as messages, or serve with a matching template."
    )
    return Finding("error", "the text is in another chat format than the model's", message)


def _leads_into_answer(document: Document, written: str | None) -> bool:
    """A plain-text format's last heading stands at the seam. Elsewhere it is a quotation, as in a log to summarise."""
    heading = _ANSWER_HEADINGS.get(written or "")
    if heading is None:
        return False
    text, starts = document.sequence.text, [reply.start for reply in document.sequence.layout.replies]
    reach = len(heading) + 4
    return not starts or any(heading in text[max(start - reach, 0) : start + reach] for start in starts)
