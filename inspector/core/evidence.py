"""What a run measured of a batch, beyond its ids and labels."""

from collections.abc import Mapping
from typing import NamedTuple

from inspector.core.provenance import StaleColumn


class Disagreement(NamedTuple):
    """Positions where the gradient does not follow the batch's own labels or masks."""

    unasked: tuple[int, ...] = ()
    """Trained, although they leave them out."""
    unreached: tuple[int, ...] = ()
    """Not trained, although they ask for them."""


class Gradient(NamedTuple):
    """Of a loss on tokens. The sequences' labels say where it arrived."""

    asked_by: tuple[str, ...]
    """The names of the batch's own labels and masks."""
    disagreements: Mapping[str, Disagreement]
    """By the name of the sequence that is trained."""
    has_auxiliary_loss: bool = False


class Attention(NamedTuple):
    crosses_documents: bool | None
    """None where it could not be measured."""
    back_end: str | None = None
    is_replaced: bool = False
    """The stand-in model runs without the back end that was asked for."""


class TrainableRows(NamedTuple):
    """Of the embedding table and the output layer."""

    frozen_inputs: frozenset[int] | None
    """New tokens whose embedding cannot change. None if some rows are frozen and it is not known which are new."""
    frozen_outputs: frozenset[int] = frozenset()


class Evidence(NamedTuple):
    """None stands for what was not measured."""

    gradient: Gradient | None = None
    attention: Attention | None = None
    trainable_rows: TrainableRows | None = None
    stale: tuple[StaleColumn, ...] = ()
