"""Whether generation stops where a trained reply ends, and no sooner."""

from collections.abc import Iterator, Sequence

from inspector.core.example import Chat, Message
from inspector.core.finding import Finding
from inspector.core.fix import Fix, Goal
from inspector.core.printable import listing, quote
from inspector.core.rendering import whole
from inspector.core.sequence import ReplyTokens
from inspector.rules import prompts, samples
from inspector.rules.document import Document, named, one
from inspector.rules.needs import AUTHORED_REPLIES, LABELS, Need
from inspector.rules.rule import Explanation, NotChecked, document_rule

_REASONING, _ANSWER = "Probe0reasoning", "Probe0answer"
_REASONED_REPLY = Chat(
    "probe",
    (
        Message({"role": "user", "content": "Hi"}),
        Message({"role": "assistant", "content": _ANSWER, "reasoning_content": _REASONING}),
    ),
)


@document_rule(
    "stop-token-mismatch",
    Explanation(
        what="The server does not stop at the token that closes trained replies, or it stops inside a reply.",
        why="The model writes its closer, the server ignores it, and the text runs on into invented turns. A stop that "
        "a reply holds cuts that reply short.",
        fine="The server has stop ids or strings of its own, and was not inspected. A past turn ends in a token "
        "that also stands inside replies, as gpt-oss's `<|end|>` does.",
        fix="Add the closer to `eos_token_id` in the saved generation config and in every export.",
        example=samples.CHAT,
        lane={"model": {"stop_token_ids": [2]}},
    ),
    Goal.SERVED_FORMAT,
    needs=[AUTHORED_REPLIES, Need(lambda document: LABELS.is_met(document) or document.is_asked)],
    of_set_up=True,
    is_follow_up=True,
)
def stop_token_mismatch(document: Document) -> Finding | None:
    if document.is_asked:
        return prompts.unstopped_reply(document)
    stop_ids = _stop_ids(document)
    if found := _early_stop(document, stop_ids or ()):
        return found
    closers = _closers(document)
    if closers and stop_ids is None:
        raise NotChecked("no generation config gives the stop ids")
    ignored = [at for at in closers if not _stops(document, at, stop_ids or ())]
    if not ignored:
        return None
    # Stopping at a token that replies hold would lose their rest. A model that is asked for a reply writes the last.
    inner, segments = _inside_replies(document), document.sequence.layout.segments
    last_text = max((segment.start for segment in segments), default=0)
    ignored = [at for at in ignored if document.closer_id(at) not in inner or document.sequence.starts[at] >= last_text]
    return _runs_on(document, ignored, stop_ids or (), inner) if ignored else None


def modelfile_stops(document: Document) -> tuple[list[str], str]:
    """The stop strings that suit this document, and the closer of its last reply."""
    closers = [document.closer_id(at) for at in _closers(document)]
    inner = _inside_replies(document)
    safe = [document.engine.text(token) for token in closers if token not in inner]
    kept = [stop for stop in _stop_strings(document) if not any(_cuts(document, stop))]
    return [*dict.fromkeys([*kept, *safe])], document.engine.text(closers[-1]) if closers else ""


def _stop_ids(document: Document) -> Sequence[int] | None:
    serving = document.batch.serving
    return serving.stop_ids if serving and serving.stop_ids is not None else document.batch.facts.stop_ids


def _stop_strings(document: Document) -> Sequence[str]:
    return document.batch.serving.stop_strings if document.batch.serving else ()


def _closers(document: Document) -> list[int]:
    closers = (reply.closer for reply in document.trained_replies)
    return [at for at in closers if at is not None and document.sequence.is_trained(at)]


def _stops(document: Document, closer: int, stop_ids: Sequence[int]) -> bool:
    if document.closer_id(closer) in stop_ids:
        return True
    ending = [*_trained_ending(document, closer)]
    text = document.engine.spelling(ending)
    return any(token in stop_ids for token in ending) or any(stop in text for stop in _stop_strings(document))


def _trained_ending(document: Document, closer: int) -> Iterator[int]:
    """The closer, and each trained control token straight after it: the model writes those too."""
    for at in range(closer, len(document.sequence)):
        if not document.sequence.is_trained(at) or not (
            document.is_blank(at) or document.closer_id(at) in document.engine.marker_ids
        ):
            return
        yield document.closer_id(at)


def _inside_replies(document: Document) -> set[int]:
    """The markers that the template writes in the middle of a reply: in this document, or after any reasoning."""
    written = {
        document.sequence.ids[at] for reply in document.trained_replies for at in _inner_markers(document, reply)
    }
    if document.sequence.chat and document.tokenizer.template() is not None:
        probe = document.tokenizer.attempt(whole(_REASONED_REPLY)) or ""
        between, has_answer, _ = probe.partition(_REASONING)[2].partition(_ANSWER)
        written |= {*document.tokenizer.encode(between).ids} if has_answer else set()
    return written & document.engine.marker_ids


def _inner_markers(document: Document, reply: ReplyTokens) -> Iterator[int]:
    """Turns that were read off the text are left out: there, two replies in a row cannot be told from one."""
    sequence = document.sequence
    for at in document.added_positions if document.has_own_turns else ():
        is_inside = at in reply.tokens and sequence.is_trained(at) and not document.segment_at(sequence.starts[at])
        if is_inside and _has_text_after(document, reply, sequence.ends[at]):
            yield at


def _has_text_after(document: Document, reply: ReplyTokens, character: int) -> bool:
    text = document.sequence.text
    return any(
        text[max(segment.start, character) : segment.end].strip()
        for segment in document.sequence.layout.segments
        if segment.part == "content" and reply.reply.start <= segment.start <= segment.end <= reply.reply.end
    )


def _cuts(document: Document, stop: str) -> Iterator[range]:
    """The tokens at which this stop string ends a reply before its time."""
    sequence = document.sequence
    for reply in document.trained_replies:
        at = sequence.text.find(stop, reply.reply.start, reply.reply.end)
        is_seen = at >= 0 and (document.has_own_turns or document.segment_at(at))
        if is_seen and _has_text_after(document, reply, at + len(stop)):
            yield sequence.overlapping(at, at + len(stop))


def _early_stop(document: Document, stop_ids: Sequence[int]) -> Finding | None:
    serving, ids = document.batch.serving, document.sequence.ids
    headline = "generation stops before the reply's end"
    for stop in _stop_strings(document):
        if serving and (tokens := next(_cuts(document, stop), None)):
            message = (
                f"The reply holds {quote(stop)}, a stop string of {serving.name}. When the model writes what it was "
                "trained to, the server cuts its reply off there."
            )
            summary, editor = f"remove the stop string {quote(stop)}", serving.modelfile
            fixes = [editor.with_stops(modelfile_stops(document)[0], summary)] if editor else []
            advice = f"Remove the line `PARAMETER stop` for {quote(stop)} from the Modelfile."
            return Finding("error", headline, message, tokens, fixes.copy, advice)
    bodies = (reply.tokens[:-1] for reply in document.trained_replies)
    if not any(token in ids[body.start : body.stop] for body in bodies for token in stop_ids):
        return None
    inner = (at for reply in document.trained_replies for at in _inner_markers(document, reply))
    if (at := next((at for at in inner if ids[at] in stop_ids), None)) is None:
        return None
    message = (
        f"The template writes {document.token(at)} in the middle of the reply, and generation stops at that token. The "
        "answer after it is never generated."
    )
    rest = [token for token in stop_ids if token != ids[at]]
    fixes = (
        []
        if _is_decided_by_server(document)
        else [_stop_at(rest, f"do not stop at {quote(document.engine.text(ids[at]))}")]
    )
    advice = f"Take {ids[at]} out of the model's stop ids (`eos_token_id`), and export it again."
    return Finding("error", headline, message, one(at), fixes.copy, advice)


def _runs_on(document: Document, ignored: list[int], stop_ids: Sequence[int], inner: set[int]) -> Finding:
    engine, serving, token = document.engine, document.batch.serving, document.closer_id(ignored[0])
    closers = [*dict.fromkeys(map(document.closer_id, ignored))]
    stops = [named(engine, stop) for stop in stop_ids] + [*map(quote, _stop_strings(document))]
    who = f"with {serving.name} " if serving and serving.kind != "jinja" else ""
    is_possible = bool(serving and {*closers} <= {*serving.possible_stop_ids})
    message = f"Replies end in {named(engine, token)}, but {who}generation stops at {listing(stops) or 'no token'}. "
    message += (
        "Unless the conversion to GGUF kept the generation config's stop ids, it runs on past the reply."
        if is_possible
        else "It runs on past the reply."
    )
    summary = f"stop at {quote(engine.text(token))} too"
    fixes, advice = list[Fix](), None
    if inner.intersection(closers):
        advice = (
            f"Close the last reply with one of the stop tokens. Do not stop at {quote(engine.text(token))}: it also "
            "stands inside replies, whose rest would be lost."
        )
    elif serving and serving.modelfile:
        fixes.append(serving.modelfile.with_stops(modelfile_stops(document)[0], summary))
        advice = f"Add a line `PARAMETER stop` for {quote(engine.text(token))} to the Modelfile."
    elif serving and serving.kind == "transformers":
        advice = f"In the folder's generation_config.json, set `eos_token_id` to {[*stop_ids, *closers]}."
    elif _is_decided_by_server(document):
        advice = (
            f"Make {quote(engine.text(token))} the tokenizer's `eos_token` and convert the model again, or start "
            f"`llama-server` with `--override-kv tokenizer.ggml.eot_token_id=int:{token}`."
        )
    else:
        fixes.append(_stop_at([*stop_ids, *closers], summary))
    headline = "generation does not stop at the trained end token"
    return Finding(
        "warning" if is_possible else "error", headline, message, one(ignored[0]), fixes.copy, advice, kind="runs-on"
    )


def _is_decided_by_server(document: Document) -> bool:
    return document.batch.serving is not None and document.batch.serving.stop_ids is not None


def _stop_at(stop_ids: list[int], summary: str) -> Fix:
    return Fix(summary, f"model.generation_config.eos_token_id = {stop_ids}", {"model": {"stop_token_ids": stop_ids}})
