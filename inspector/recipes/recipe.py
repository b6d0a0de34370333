"""What a recipe is, and how it turns a row down."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from inspector.core.access import Access
from inspector.core.batch import Remark, Task
from inspector.core.case import Lane, Settings
from inspector.core.engine import Engine
from inspector.core.example import Example
from inspector.core.finding import Drop
from inspector.core.fix import Fix, Goal
from inspector.core.sequence import TokenSequence
from inspector.core.totals import NOTHING_TO_RUN_ON
from inspector.recipes.config.reading import ConfigReader
from inspector.recipes.draft import Draft
from inspector.templates.lane_tokenizer import LaneTokenizer

Row = Mapping[str, Any]
Options = Mapping[str, Any]


class RowDropped(Exception):
    def __init__(
        self,
        cause: str,
        message: str,
        *,
        fixes: Iterable[Fix] = (),
        sequences: Iterable[Draft] = (),
        stops_trainer: bool = False,
        advice: str | None = None,
    ) -> None:
        """`message` names this row's evidence. `sequences` are what was built before the row was turned down.

        `advice` is for where no fix works. Without it, the recipe's own for `Goal.KEPT_ROW` is given.
        """
        super().__init__(message)
        self.advice = advice
        self.drop, self.fixes, self.sequences = Drop(cause, stops_trainer), tuple(fixes), tuple(sequences)


class Limit(NamedTuple):
    tokens: int | None
    name: str
    line: str
    """The line of code or config that sets it, with {} for the number."""


class Quota(NamedTuple):
    """The trainer takes only so many of a dataset's rows."""

    rows: int
    setting: str
    is_random: bool = False
    """It draws them at random, and repeats some if there are too few. Otherwise it takes the first."""


class Prepared(NamedTuple):
    """What holds before the row is built, and also if it is then dropped."""

    tokenizer: LaneTokenizer
    """With the changes that the trainer makes to it."""
    remarks: Sequence[Remark] = ()
    resizes_embeddings: bool = False
    """The trainer gives every token of the tokenizer an embedding row."""
    adds_stop_ids: Sequence[int] = ()
    """Those that the trainer writes into the generation config that it saves."""
    limit: Limit | None = None
    """In place of the recipe's, where it depends on the stage."""
    saves_own_format: bool = False
    """As on `Facts`."""


class DatasetInfo(NamedTuple):
    """For a trainer that reads a dataset's columns and roles from a file of entries."""

    for_data: Callable[[Lane, Any, str | None, Access], Lane]
    """Takes that file's path or content and the data's name, and writes the data's own entry into the lane."""
    for_row: Callable[[Lane, Row, Access], Lane]
    """The lane with the entry in use and no file's name, so that it can leave this machine."""


class FileLoader(NamedTuple):
    """How a trainer reads its data files with the `datasets` library."""

    keeps_mixed_types: bool = True
    """False for a trainer that needs `datasets` 4.0 or older, which stops on a column of several types."""
    reads_every_split: bool = False
    """It takes all files of a folder, whatever their names."""
    stops_on_null: tuple[str, ...] = ()
    """Columns that the trainer can do without, but only if no row has them."""


class Recipe(NamedTuple):
    name: str
    summary: str
    options: type[Settings]
    build: Callable[[Example, LaneTokenizer, Any], list[Draft]]
    """Takes an instance of `options`. Raises `RowDropped` or `RenderError`."""
    version: str | None = None
    """The trainer's release; None for a generic recipe."""
    trainer: str = ""
    """The trainer's name as its makers write it."""
    default_max_length: int | None = None
    limit_name: str = "max_length"
    """What the trainer calls its length limit."""
    prepare: Callable[[Example, LaneTokenizer, Any], Prepared] = lambda example, tokenizer, options: Prepared(tokenizer)
    fixes: Callable[[Goal, LaneTokenizer, TokenSequence | None], Iterable[Fix]] = lambda *_: ()
    """Changes of this recipe's own settings that might reach a goal."""
    advice: Mapping[Goal, str] = {}
    """The way to a goal in the trainer's own setting names, for where no fix can be checked."""
    decided_by: Callable[[Row, Options], Options] = lambda *_: {}
    """Takes a dataset's first row and the lane's options, and gives the options that then hold for every row."""
    named_columns: Callable[[Options], Mapping[str, str]] = lambda options: {}
    """The columns that the options tell the trainer to read, each with its usual name."""
    usual_options: Callable[[LaneTokenizer], Mapping[str, str]] = lambda tokenizer: {}
    """What anyone would set for this tokenizer, where the trainer's defaults are not meant to be used."""
    lowest_limit: Callable[[TokenSequence, int, Options], int] = lambda sequence, first, options: first + 1
    """The limit that just keeps the first trained position."""
    when_empty: str = NOTHING_TO_RUN_ON
    """What happens when no row is left."""
    dataset_info: DatasetInfo | None = None
    file_loader: FileLoader | None = None
    first_row_decides: tuple[str, ...] = ()
    """The options of `decided_by` that the trainer itself takes from the first row. The others are our guess."""
    config: ConfigReader | None = None
    limit_line: str = "max_length = {}"
    """The line of code or config that sets the length limit, with {} for the number."""
    column_advice: Callable[[str, Example, LaneTokenizer], tuple[str, Iterable[Fix]]] = lambda column, *_: (
        f"Join the text of `{column}` into a column that is read.",
        (),
    )
    """How to get a column that the trainer does not read to the model."""
    quota: Callable[[Options], Quota | None] = lambda options: None
    is_whole: bool = True
    """False for a release of which only a part is modelled."""
    task: Task | None = None
    """Only if it trains no next token."""
    own_limit: Callable[[Engine], Limit] | None = None
    """In place of a default length, where that depends on the model."""
    splits_rows: bool = False
    """A long row becomes several sequences, so its length says nothing of what a limit would cut."""

    def limit(self, lane: Lane, engine: Engine) -> Limit:
        own = Limit(self.default_max_length, self.limit_name, self.limit_line)
        own = self.own_limit(engine) if self.own_limit and not lane.max_length else own
        return own._replace(tokens=lane.max_length or own.tokens)

    def settle(self, first_row: Row, lane: Lane) -> Lane:
        """Writes what the first row decides into the lane, where the user has not set it."""
        decided = self.decided_by(first_row, lane.options)
        return lane.edited({"options": {key: value for key, value in decided.items() if lane.options.get(key) is None}})

    @property
    def pinned(self) -> str:
        return f"{self.name}@{self.version}" if self.version else self.name
