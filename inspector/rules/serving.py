"""Whether a server sends the prompts that were trained."""

from collections.abc import Iterator

from inspector.core.case import SHIPPED
from inspector.core.controls import with_template
from inspector.core.example import Chat, Message
from inspector.core.finding import Finding
from inspector.core.fix import Fix, Goal
from inspector.core.markers import MARKER_SHAPE, family
from inspector.core.printable import quote, shorten
from inspector.core.rendering import RenderError, RenderJob, whole
from inspector.core.row_fixes import as_messages, in_standard_shape, standard_roles
from inspector.core.sequence import GUESSED_FORMAT
from inspector.core.serving import NoPrompt, Prompt, prompt_ends
from inspector.rules import common_fixes, prompts, samples
from inspector.rules.document import Document, one, others
from inspector.rules.rule import Explanation, NotChecked, document_rule
from inspector.rules.served_prompts import EMPTY_REASONING, Difference, difference, served_mismatch, train_with

_SHIPPED = "the shipped template"
_ANSWER_HEADINGS = {"Alpaca": "### Response:", "Vicuna": "ASSISTANT:"}
_GREETING = whole(Chat("probe", (Message({"role": "user", "content": "Hi"}),)), add_generation_prompt=True)


@document_rule(
    "template-mismatch",
    Explanation(
        what="The same messages give other ids in training than they will when the model is served, or a chat model "
        "is asked without its template.",
        why="The model is tuned on prompts that it will never get. A default system turn and a newline are the usual "
        "differences.",
        fine="The Jinja source differs but the ids agree, or you will save your template with the checkpoint. A header "
        "with the date, or an empty reasoning block, is only a warning.",
        fix="Train and serve with one template, and save it with the checkpoint. Then inspect the server too.",
        example=samples.CHAT,
        lane={"template": samples.chatml("{{ m.content }}\n"), "model": {"serving_template": SHIPPED}},
    ),
    Goal.SERVED_FORMAT,
    of_set_up=True,
)
def template_mismatch(document: Document) -> Finding | None:
    tokenizer, chat = document.tokenizer, document.sequence.chat
    given = tokenizer.lane.model.serving_template
    if tokenizer.lane.model.is_served:
        return _untranslated_roles(document) or _against_serving(document)
    serving = tokenizer.shipped_template(chat)
    if given is None and not document.has_own_turns:
        serving = tokenizer.template(chat)
        if chat is None and document.recovery.departures:
            return _departure(document)
    if chat is None:
        is_rendered = serving and family(document.sequence.text)
        found = _other_family(document, tokenizer.attempt(_GREETING, serving) or "") if is_rendered else None
        return found or prompts.bare_text(document)
    if serving is None:
        raise NotChecked("the tokenizer ships no template, and no serving template is given")
    if found := _untranslated_roles(document):
        return found
    if not document.has_own_turns and given is None:
        return _departure(document)
    follows_lane = document.sequence.own_format in (None, GUESSED_FORMAT)
    is_saved = document.batch.facts.saves_own_format
    is_own_choice = given is None and (is_saved or (follows_lane and tokenizer.template(chat) != serving))
    found = _mismatch(document, chat, serving, _SHIPPED, is_own_choice=is_own_choice)
    if found or not document.uses_shipped_template or given is not None:
        return found
    copies = (
        _mismatch(document, chat, copy, f"the copy in {name}") for name, copy in document.engine.other_templates.items()
    )
    return next(filter(None, copies), None)


def _against_serving(document: Document) -> Finding | None:
    serving, sequence = document.batch.serving, document.sequence
    if serving is None:
        raise NotChecked("what was given as serving cannot be used")
    prompt, template = serving.prompts.get(sequence), document.tokenizer.lane.model.serving_template or ""
    is_jinja = serving.kind == "jinja"
    if isinstance(prompt, NoPrompt):
        if prompt.sample and (found := _other_family(document, prompt.sample)):
            return found
        if sequence.masking is None and sequence.chat is None:
            return None  # A text that is only encoded.
        if not (is_jinja and sequence.chat and document.has_own_turns):
            raise NotChecked(prompt.reason)
    is_refused = isinstance(prompt, Prompt) and prompt.served is None
    # Two Jinja templates can be compared on the whole chat, and not only on a prompt.
    if is_jinja and sequence.chat and document.has_own_turns and not is_refused:
        return _mismatch(document, sequence.chat, template, serving.name)
    return served_mismatch(document, serving, prompt) if isinstance(prompt, Prompt) else None


def _departure(document: Document) -> Finding | None:
    departures, sequence = document.recovery.departures, document.sequence
    if departures is None:
        raise NotChecked("the template's headers are plain words, which a message may quote")
    if not departures:
        return None
    start, found, expected, _ = departures[0]
    effect = (
        "The model is asked in another form than it learnt."
        if document.is_asked
        else "A server uses the template, so the model is tuned on text that it will not get."
    )
    message = f"The ids have {quote(found)} where the chat template writes {quote(expected)}. {effect}"
    message += others(len(departures), "place")
    advice = (
        "Build the ids with `tokenizer.apply_chat_template`. If you train with a template of your own, save it with "
        f"the model, and give it to the inspector {with_template()}."
    )
    tokens = sequence.overlapping(start, start + len(found))
    return Finding(
        "warning", "the ids do not follow the chat template", message, tokens, advice=advice, kind="departure"
    )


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
    example, advice = document.example, "In your data, rename the role `human` to `user`, and `gpt` to `assistant`."

    def fixes() -> Iterator[Fix]:
        yield from standard_roles(*example.chats)
        yield from in_standard_shape(example)

    return Finding("error", headline, message, sequence.overlapping(at, at + 3), fixes, advice=advice, kind="roles")


def _mismatch(
    document: Document, chat: Chat, serving: str, label: str, *, is_own_choice: bool = False
) -> Finding | None:
    tokenizer, sequence = document.tokenizer, document.sequence
    if document.has_own_turns and not sequence.own_format and serving == tokenizer.template(chat):
        return None
    pairs = [*_both_ways(document, chat, serving)]
    if not pairs:
        try:
            tokenizer.render(whole(chat, add_generation_prompt=True), serving)
        except RenderError as error:
            raise NotChecked(f"{label} does not render these messages: {shorten(str(error), 200)}") from None
        raise NotChecked(f"{label} does not render a prompt for these messages")
    ours = f"the trainer's format {quote(sequence.own_format)}" if sequence.own_format else "training"
    if not sequence.own_format and document.has_own_turns:
        ours = "your template"
    if sequence.own_format == GUESSED_FORMAT:
        ours = "the format that the trainer guesses"
    start = sequence.documents[0].start
    if document.has_own_turns and not sequence.own_format:
        start = sum(1 for position in sequence.inserted if sequence.starts[position] == 0)
    differences = filter(None, (difference(document, sequence, start, *pair, (ours, label)) for pair in pairs))
    found = min(differences, key=lambda found: found.is_mild, default=None)
    if not (found := found or _other_reasoning_block(document, chat, serving, (ours, label))):
        return None
    headline, tokens = f"training and {label} give different ids", one(found.position)
    if is_own_choice:
        is_saved = document.batch.facts.saves_own_format
        how = "the tokenizer that the trainer saves, whose template it replaces" if is_saved else "your template"
        return Finding(
            "note", headline, f"{found.sentence} That is fine if you serve with {how}.", tokens, kind=f"ids:{label}"
        )

    def fixes() -> Iterator[Fix]:
        if serving == tokenizer.shipped_template(chat):
            yield from common_fixes.shipped_template(tokenizer)
        elif serving == tokenizer.lane.model.serving_template:
            yield from train_with(serving)

    return Finding("warning" if found.is_mild else "error", headline, found.message, tokens, fixes, kind=f"ids:{label}")


def _both_ways(document: Document, chat: Chat, serving: str) -> Iterator[tuple[list[int], list[int]]]:
    """The ids of the last reply's prompt, then of the whole chat, as trained and as served."""
    tokenizer, sequence = document.tokenizer, document.sequence
    last = document.replies[-1].reply if document.replies else None
    jobs = [RenderJob(chat, last.turn, True)] if last and last.turn else []
    if sequence.own_format or not document.has_own_turns:
        served = tokenizer.attempt(jobs[0], serving) if jobs else None
        if last and served is not None:
            end = prompt_ends(sequence, last).start
            yield [*sequence.ids[sequence.documents[0].start : end]], tokenizer.encode(served).ids
        return
    jobs.append(whole(chat, add_generation_prompt=True))
    for job in jobs:
        trained, served = tokenizer.attempt(job), tokenizer.attempt(job, serving)
        if trained is not None and served is not None:
            yield ([], []) if trained == served else (tokenizer.encode(trained).ids, tokenizer.encode(served).ids)


def _other_reasoning_block(document: Document, chat: Chat, serving: str, names: tuple[str, str]) -> Difference | None:
    """The prompts agree, and only one side opens the reply with an empty reasoning block."""
    sequence, last = document.sequence, document.replies[-1].reply if document.replies else None
    if not (sequence.own_format and last and last.turn):
        return None
    jobs = RenderJob(chat, last.turn, True), RenderJob(chat, last.turn + 1)
    prompt, through = (document.tokenizer.attempt(job, serving) for job in jobs)
    if not (prompt and through and through.startswith(prompt)):
        return None
    at = min(prompt_ends(sequence, last).start, len(sequence) - 1)
    trained, served = (
        EMPTY_REASONING.match(sequence.text, sequence.starts[at]),
        EMPTY_REASONING.match(through, len(prompt)),
    )
    if trained and not served:
        sentence = (
            f"At the start of the reply, {names[0]} has the empty block {quote(trained[0])}, and {names[1]} has none."
        )
        return Difference(at, sentence, "The model learns to write that block before every answer.", is_mild=True)
    if served and not trained:
        sentence = (
            f"At the start of the reply, {names[1]} has the empty block {quote(served[0])}, and {names[0]} has none."
        )
        effect = "A server that turns thinking off fills that block in, and the model was not tuned to go on from it."
        return Difference(at, sentence, effect, is_mild=True)
    return None


def _other_family(document: Document, sample: str) -> Finding | None:
    """`sample` is any prompt as it is served."""
    text = document.sequence.text
    written = None if document.has_source_words else family(text)
    opening = text[:200].lstrip()
    is_rendered = _leads_into_answer(document, written) or opening.startswith("[INST]") or MARKER_SHAPE.match(opening)
    if written is None or not is_rendered:
        return None
    served = family(sample)
    if served is None:
        raise NotChecked("the serving template's format is none that the inspector knows")
    # GLM's own tokenizer adds the `[gMASK]` that tells its turns from Zephyr's.
    if served == written or (served, written) == ("GLM", "Phi-3 or Zephyr"):
        return None
    message = (
        f"The text is already rendered in the {written} format, but the model is served in the {served} format, so it "
        "is tuned on a prompt that it will not get."
    )
    if document.is_asked:
        message = f"The prompt is in the {written} format, and the model's template writes the {served} format."
    headline, example = "the text is in another chat format than the model's", document.example
    advice = f"Give the row as messages, or serve the model with a {written} template."
    return Finding("error", headline, message, fixes=lambda: as_messages(example), advice=advice, kind="family")


def _leads_into_answer(document: Document, written: str | None) -> bool:
    """A plain-text format's last heading stands at the seam. Elsewhere it is a quotation, as in a log to summarise."""
    heading = _ANSWER_HEADINGS.get(written or "")
    if heading is None:
        return False
    text, starts = document.sequence.text, [reply.start for reply in document.sequence.layout.replies]
    reach = len(heading) + 4
    return not starts or any(heading in text[max(start - reach, 0) : start + reach] for start in starts)
