"""Whether packing keeps documents whole, and apart."""

import re

from inspector.core.batch import Batch
from inspector.core.finding import Finding
from inspector.core.fix import Goal
from inspector.core.printable import count, quote
from inspector.rules import samples
from inspector.rules.document import Document, one
from inspector.rules.needs import TRAINING
from inspector.rules.rule import Explanation, NotChecked, batch_rule, document_rule

_RECURRENT = re.compile(r"amba|rwkv|recurrent|hybrid|linear|lfm2|qwen3_?(next|5)|nemotron_h|falcon_h1")
_RESET_STATE = (
    "Turn packing off. Or pass `seq_idx`, as `DataCollatorWithFlattening(return_seq_idx=True)` does, with the model's "
    "fast kernels installed, and measure again."
)


@document_rule(
    "document-split",
    Explanation(
        what="Packing cuts a chat in two, so that a sequence starts inside a turn, or with a reply and no prompt.",
        why="The model is trained to write the rest of a chat whose opening it has not seen.",
        fine="Raw text, which is cut into blocks on purpose.",
        fix="Use a packing strategy that keeps each row whole, or turn packing off.",
        example=samples.WRAPPED_CHATS,
    ),
    Goal.WHOLE_DOCUMENTS,
    needs=[TRAINING],
    of_set_up=True,
)
def document_split(document: Document) -> Finding | None:
    recovery = document.recovery
    if not document.batch.facts.splits_documents or not (recovery.starts_inside or recovery.is_cut):
        return None
    (real,) = document.sequence.documents
    if not recovery.starts_inside:
        message = (
            f"The sequence ends in the middle of a chat, with {document.excerpt(real[-8:])}. Packing puts the rest in "
            "another sequence, where the model is trained on it without seeing this part."
        )
        return Finding("warning", "packing cuts chats in two", message, one(real.stop - 1))
    message = (
        f"The sequence begins in the middle of a chat, with {document.excerpt(real[:8])}. Packing put that chat's "
        "opening in another sequence, so the model is trained on text whose prompt it cannot see."
    )
    return Finding("warning", "packing cuts chats in two", message, one(real.start))


@batch_rule(
    "documents-attend",
    Explanation(
        what="In a packed sequence, a later document can attend to an earlier one.",
        why="Each answer is trained with unrelated chats in its context, which it never has when served.",
        fine="Raw text that is joined on purpose. Position ids may or may not keep documents apart, depending on the "
        "attention back end and the release: only `inspector run` can tell.",
        fix="Give the model position ids that restart at each document, and an attention back end that honours them.",
        example=samples.UNMARKED_PACKING,
    ),
    Goal.SEPARATE_DOCUMENTS,
    of_set_up=True,
)
def documents_attend(batch: Batch) -> Finding | None:
    packed, facts = [sequence for sequence in batch.sequences if sequence.packed], batch.facts
    attention = batch.evidence.attention
    crosses = attention.crosses_documents if attention else None
    if not packed or crosses is False:
        return None
    if crosses is None and facts.marks_documents:
        if attention and attention.is_replaced:
            raise NotChecked("the stand-in model cannot use the attention back end that the run asks for")
        if attention:
            raise NotChecked("this model could not be run a second time, as when it is sharded")
        raise NotChecked("only `inspector run` shows whether attention honours the boundaries that the batch marks")
    parts = [part for sequence in packed for _, part in sequence.packed]
    is_raw_text = all(part.chat is None and part.masking and part.masking.trains_all for part in parts)
    back_end = quote(attention.back_end) if attention and attention.back_end else "in use"
    evidence = (
        f"changing the first one changed the model's output in the next, under the attention back end {back_end}"
        if crosses
        else "nothing in the batch marks where they start: no position ids that restart, and no lengths"
    )
    message = f"The sequence holds {count(len(packed[0].packed), 'document')}, and {evidence}. "
    message += "That is usual for raw text." if is_raw_text else "Each is trained with the earlier ones as its context."
    tokens, is_recurrent = one(packed[0].documents[1].start), _RECURRENT.search(batch.engine.model_type)
    message += " This model also carries a state from token to token, which no attention mask stops." * bool(
        is_recurrent
    )
    headline = "packed documents attend to each other"
    advice = _RESET_STATE if is_recurrent else None
    return Finding(
        "note" if is_raw_text else "warning", headline, message, tokens, advice=advice, sequence=packed[0].name
    )
