"""`inspector run`: what a training command really trains."""

import sys
from argparse import REMAINDER, Namespace
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inspector import recipes
from inspector.api.report import Report
from inspector.api.running import reported
from inspector.cli.files import add_output_flag, check_output, write_run
from inspector.cli.flags import access_of, add_shared_flags, add_tokenizer_flag, ignored_rules, lanes_of, whole_number
from inspector.cli.output import INTERRUPTED, print_json, say_written, terminal
from inspector.cli.progress import progress_shown, show_rows
from inspector.cli.show import emit, status_of
from inspector.core.access import Access
from inspector.core.case import Lane, validate
from inspector.core.errors import InspectorError
from inspector.core.writing import check_targets, spare
from inspector.probe.records import MOST_ROWS
from inspector.runs import OWN_TOKENIZER
from inspector.sharing.portable import portable

if TYPE_CHECKING:
    from inspector.runs.comparison import Comparison

_DESCRIPTION = (
    "Starts the command, measures its first training step, and judges the rest of its rows. Of a command that only "
    "generates or scores, it judges the prompts. No weight and no file of yours changes. "
    "Example: inspector run --no-weights -- python train.py"
)


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "run",
        help="measure what a command really trains, or asks a model",
        description=_DESCRIPTION,
        usage="%(prog)s [options] -- COMMAND...",
    )
    parser.add_argument("command", nargs=REMAINDER, metavar="COMMAND", help="as you would type it, after --")
    parser.add_argument("--no-weights", action="store_true", help="swap in a tiny model of the same architecture")
    parser.add_argument("--steps", type=whole_number, default=1, metavar="N", help="measure N batches")
    parser.add_argument(
        "--rows", type=whole_number, default=MOST_ROWS, metavar="N", help=f"judge at most N rows ({MOST_ROWS:,})"
    )
    add_tokenizer_flag(parser)
    parser.add_argument("--save", type=Path, metavar="FILE", help="keep the measurement, for `show` or the page")
    add_output_flag(parser)
    parser.add_argument("--open", action="store_true", help="open the page on the measurement")
    parser.add_argument("--data", metavar="DATA", help="the run's rows, to compare it with --recipe or --config")
    add_shared_flags(parser)
    parser.set_defaults(run=measure)


def measure(flags: Namespace) -> int:
    from inspector.runs.measuring import Wanted, measured_run

    words = flags.command[1:] if flags.command[:1] == ["--"] else flags.command
    access, ignored = access_of(flags), ignored_rules(flags)
    spare([flags.data or "", *flags.tokenizer, *words, *(word.partition("=")[2] for word in words)])
    check_output(flags.output)
    check_targets(flags.save, flags.output)
    lanes, modelled = _measured_lanes(flags), _modelled_lanes(flags)
    with ExitStack() as kept:
        with progress_shown() as show:
            wanted = Wanted(lanes, access, ignored, flags.rows, partial(show_rows, show))
            judged = kept.enter_context(measured_run(words, wanted, flags.steps, flags.no_weights, flags.save))
        report = reported(judged, ignored)
        if flags.save and report.example.variants:
            say_written(flags.save)
        comparisons = [_compared(report, lane, flags.data, judged.data_files, access) for lane in modelled]
        _emit(report if flags.save else portable(report, access), comparisons, flags)
        if flags.output:
            write_run(report, flags.output, access)
        if flags.open:
            from inspector.cli.opening import serve_run

            sys.stdout.flush()
            with redirect_stdout(sys.stderr):
                serve_run(report)
    return INTERRUPTED if judged.was_interrupted else status_of(report, flags)


def _modelled_lanes(flags: Namespace) -> tuple[Lane, ...]:
    if not (flags.recipe or flags.config):
        if flags.option or flags.data:
            raise InspectorError("--option and --data are for a comparison. Add --recipe or --config.")
        return ()
    modelled = lanes_of(
        Namespace(**{**vars(flags), "lane": [], "serving": None, "serving_model": None}), [OWN_TOKENIZER]
    )
    for lane in modelled:
        recipe = recipes.find(lane.recipe or "")
        validate(recipe.options, lane.options, f"{recipe.name} option")
    return modelled


def _measured_lanes(flags: Namespace) -> tuple[Lane, ...]:
    """A recipe's settings say what might have happened, so they have no bearing on what was measured."""
    return lanes_of(
        Namespace(**{**vars(flags), "recipe": [], "option": [], "config": None}), flags.tokenizer or [OWN_TOKENIZER]
    )


def _compared(report: Report, lane: Lane, data: str | None, files: Sequence[Path], access: Access) -> "Comparison":
    from inspector.dataset.sources import open_data, open_files
    from inspector.runs.comparison import Comparison, compare

    first = report.lanes[0]
    try:
        if first.batch is None:
            raise InspectorError("The run has no tokenizer.")
        if not (data or files):
            raise InspectorError(
                "The command loaded no dataset that the inspector could see. Give its rows with --data."
            )
        rows = open_data(data, access) if data else open_files(files)
        return compare(first.batch, lane.edited({"tokenizer": first.lane.tokenizer}), rows, access)
    except InspectorError as error:
        return Comparison(recipes.find(lane.recipe or "").pinned, problem=str(error))


def _emit(report: Report, comparisons: "Sequence[Comparison]", flags: Namespace) -> None:
    if not comparisons or (engine := report.lanes[0].engine) is None:
        return emit(report, flags)
    from inspector.views.comparison import comparison_json, sentence
    from inspector.views.terminal import prose

    if flags.json:
        return print_json({**report.to_dict(), "comparisons": [comparison_json(it, engine) for it in comparisons]})
    emit(report, flags)
    for comparison in comparisons:
        terminal().print(prose(f"\n{sentence(comparison, engine)}", "bold"))
    return None
