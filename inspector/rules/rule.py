"""What a rule is: a check, what it needs, and the one text that explains it everywhere."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from inspector.core.batch import Batch
from inspector.core.finding import Finding
from inspector.core.fix import Goal
from inspector.core.totals import Totals
from inspector.rules.document import Document
from inspector.rules.needs import Need

Scope = Literal["document", "batch", "tally"]
Subject = TypeVar("Subject")
Check = Callable[[Subject], Finding | Iterable[Finding] | None]


class NotChecked(Exception):
    """The check found, on its way, that it lacks an input. The text says which."""


class Explanation(NamedTuple):
    what: str
    why: str
    fine: str
    fix: str
    example: Mapping[str, Any]
    lane: Mapping[str, Any] = {}
    """With `example`, a case in which the rule fires. Its tokenizer is `builtin` unless it names another."""
    needs_dataset: bool = False
    """The rule fires only in an audit, of a dataset whose rows are like `example`."""
    sample_file: str | None = None
    """Such a dataset among the samples, where the rule needs one of its own."""


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    scope: Scope
    check: Check[Any]
    explanation: Explanation
    goal: Goal | None
    """The recipe's own fixes and advice towards it are offered after the finding's."""
    needs: Sequence[Need]
    """The first that is missing decides what is said. A batch needs one document that has them all."""
    gives_way_to: Collection[str]
    """Where one fault meets two rules, only its cause is reported: an error or a warning of one of these."""
    of_set_up: bool
    """A healthy row can have it. A repair drops no row for it, and edits one only where that is its best fix."""
    is_follow_up: bool
    """Another rule's fix may bring it on, as a new token needs an embedding row. Its own fix is then added."""
    judges_generated: bool
    """It also holds for tokens that the model wrote itself, which are no fault of the data."""
    vouches_for: str | None
    """Only for what decides the training, such as "the mask". Where the rule is not checked, nothing is clean."""


@dataclass(frozen=True)
class _Declaration(Generic[Subject]):
    scope: Scope

    def __call__(
        self,
        name: str,
        explanation: Explanation,
        goal: Goal | None = None,
        *,
        needs: Sequence[Need] = (),
        gives_way_to: Collection[str] = (),
        of_set_up: bool = False,
        is_follow_up: bool = False,
        judges_generated: bool = False,
        vouches_for: str | None = None,
    ) -> Callable[[Check[Subject]], Rule]:
        traits = of_set_up, is_follow_up, judges_generated, vouches_for
        return lambda check: Rule(name, self.scope, check, explanation, goal, needs, gives_way_to, *traits)


document_rule = _Declaration[Document]("document")
batch_rule = _Declaration[Batch]("batch")
tally_rule = _Declaration[Totals]("tally")
