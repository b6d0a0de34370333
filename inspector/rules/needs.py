"""What a rule may need of a document before it can judge it."""

from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

from inspector.core.batch import Task
from inspector.rules.document import Document


class Need(NamedTuple):
    is_met: Callable[[Document], object]
    reason: str | None = None
    """Why the rule is "not checked" without it. None where the rule then does not apply, and says nothing."""


def task_in(*tasks: Task) -> Need:
    return Need(lambda document: document.batch.task in tasks)


# A reward model's rows train, but have no labels.
TRAINING = Need(attrgetter("sequence.masking"))
TRAINING_OR_SPAN = Need(lambda document: document.sequence.masking or document.batch.task == "span")
TRAINED_OR_ASKED = Need(lambda document: document.sequence.masking or document.is_asked)
"""It is not only a text that is being tokenized."""
LABELS = Need(lambda document: document.sequence.labels is not None)
GIVEN_LABELS = Need(attrgetter("has_given_labels"))
NO_BLANKS_TO_FILL = Need(lambda document: document.batch.task != "masked-token")
NEXT_TOKEN_LABELS = Need(
    attrgetter("masking.is_causal"),
    "the labels are not next-token targets. If they are tags, use the recipe word-tags",
)
SOURCE_TEXT = Need(attrgetter("has_source_text"))
TEXT_OR_WORDS = Need(
    lambda document: document.has_source_text or (document.has_source and document.batch.task == "tags")
)
CUT_TEXT = Need(lambda document: document.sequence.is_cut and not document.batch.facts.splits_documents)
OWN_TURNS = Need(attrgetter("has_own_turns"))
"""The row's own text is told from the template's by how it was written, and not by how it looks."""
ADDED_IN_CONTENT = Need(attrgetter("added_in_content"))
SAVED_TOKENIZER = Need(attrgetter("batch.facts.has_saved_tokenizer"))
SOURCE_WORDS = Need(attrgetter("has_source_words"))
AUTHORED_REPLIES = Need(lambda document: not document.sequence.generated_from)
GRADIENT = Need(attrgetter("batch.evidence.gradient"))
