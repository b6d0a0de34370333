"""`inspector run`: what a training command really trains."""

import json
import sys
from argparse import REMAINDER, Namespace
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from inspector import recipes
from inspector.api.report import Report, run
from inspector.cli.flags import access_of, add_shared_flags, add_tokenizer_flag, ignored_rules, lanes_of, whole_number
from inspector.cli.output import UNUSABLE, exit_status, print_json, terminal, write_file
from inspector.cli.show import check_output, emit, write_report
from inspector.core.access import Access
from inspector.core.case import Case, Lane, validate
from inspector.core.errors import InspectorError
from inspector.core.writing import check_targets, spare
from inspector.engines.formats import holds_saved_run
from inspector.engines.sources import ABSENT_PREFIX
from inspector.sharing.portable import case_text, portable

if TYPE_CHECKING:
    from inspector.runs.comparison import Comparison

_DESCRIPTION = (
    "Starts the command, measures its first training step, and stops it before any weight changes. Whatever it does "
    "before that step still happens. Example: inspector run --no-weights -- python train.py"
)
# The limits on an example guard against a wrong paste. A measurement is as large as it was asked to be.
_GROWTH = 20
_OWN = f"{ABSENT_PREFIX}the run's tokenizer"


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "run",
        help="measure what a training command really trains",
        description=_DESCRIPTION,
        usage="%(prog)s [options] -- COMMAND...",
    )
    parser.add_argument("command", nargs=REMAINDER, metavar="COMMAND", help="as you would type it, after --")
    parser.add_argument("--no-weights", action="store_true", help="swap in a tiny model of the same architecture")
    parser.add_argument("--steps", type=whole_number, default=1, metavar="N", help="judge N batches")
    add_tokenizer_flag(parser)
    parser.add_argument("--save", type=Path, metavar="FILE", help="keep the measurement, for `show` or the page")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="also write the report as FILE.html or FILE.png"
    )
    parser.add_argument("--open", action="store_true", help="open the page on the measurement")
    parser.add_argument("--data", metavar="DATA", help="the run's rows, to compare it with --recipe or --config")
    add_shared_flags(parser)
    parser.set_defaults(run=measure)


def measure(flags: Namespace) -> int:
    from inspector.runs.case import run_case
    from inspector.runs.launch import measure_command

    words = flags.command[1:] if flags.command[:1] == ["--"] else flags.command
    access, ignored = _roomy(access_of(flags)), ignored_rules(flags)
    _check(flags, words)
    lanes, modelled = _measured_lanes(flags), _modelled_lanes(flags)
    measured = measure_command(words, steps=flags.steps, no_weights=flags.no_weights)
    with TemporaryDirectory(prefix="inspector-run-") as folder:
        path, saved = flags.save or Path(folder, "run.json"), json.dumps(measured.run, separators=(",", ":")).encode()
        (write_file if flags.save else Path.write_bytes)(path, saved)
        case = run_case(measured.run, str(path), access)
        report = run(Case(case.example, tuple(_of_run(lane, case.lanes[0]) for lane in lanes)), access, ignored)
        comparisons = [_compared(report, lane, flags.data, measured.data_files, access) for lane in modelled]
        if flags.output:
            write_report(portable(report, access), flags.output)
        _emit(report if flags.save else portable(report, access), comparisons, flags)
        if flags.open:
            from inspector.cli.opening import serve_case

            sys.stdout.flush()
            with redirect_stdout(sys.stderr):
                serve_case(case_text(report), Path(folder))
    if any(lane.error for lane in report.lanes):
        return UNUSABLE
    return exit_status((finding.severity for lane in report.lanes for finding in lane.findings), flags.fail_on)


def _check(flags: Namespace, words: Sequence[str]) -> None:
    """Refuses wrong flags before the command starts, which may take minutes."""
    if not words:
        raise InspectorError("Give the command that trains, after two dashes: inspector run -- python train.py")
    if flags.steps < 1:
        raise InspectorError(f"--steps must be 1 or more, not {flags.steps}.")
    spare([*words, *(word.partition("=")[2] for word in words), flags.data or "", *flags.tokenizer])
    check_output(flags.output)
    check_targets(flags.save, flags.output)
    # Which files the command will read is not known.
    check_targets(flags.save, is_ours=holds_saved_run)


def _modelled_lanes(flags: Namespace) -> tuple[Lane, ...]:
    if not (flags.recipe or flags.config):
        if flags.option or flags.data:
            raise InspectorError("--option and --data are for a comparison. Add --recipe or --config.")
        return ()
    modelled = lanes_of(Namespace(**{**vars(flags), "lane": [], "serving": None, "serving_model": None}), [_OWN])
    for lane in modelled:
        recipe = recipes.find(lane.recipe or "")
        validate(recipe.options, lane.options, f"{recipe.name} option")
    return modelled


def _measured_lanes(flags: Namespace) -> tuple[Lane, ...]:
    """A recipe's settings say what might have happened, so they have no bearing on what was measured."""
    return lanes_of(Namespace(**{**vars(flags), "recipe": [], "option": [], "config": None}), flags.tokenizer or [_OWN])


def _of_run(lane: Lane, own: Lane) -> Lane:
    source = {"tokenizer": own.tokenizer, "name": lane.name or own.name} if lane.tokenizer == _OWN else {}
    return lane.edited({**source, "recipe": lane.recipe or own.recipe})


def _roomy(access: Access) -> Access:
    limits = access.limits
    return replace(access, limits=replace(limits, example_bytes=limits.example_bytes * _GROWTH))


def _compared(report: Report, lane: Lane, data: str | None, files: Sequence[Path], access: Access) -> "Comparison":
    from inspector.dataset.sources import open_data, open_files
    from inspector.runs.comparison import Comparison, compare

    first = report.lanes[0]
    try:
        if first.batch is None:
            raise InspectorError("The run has no tokenizer.")
        if not (data or files):
            raise InspectorError("The command loaded no dataset that the probe could see. Give its rows with --data.")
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
