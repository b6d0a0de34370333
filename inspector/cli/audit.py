"""`inspector audit`: a fate and a cause for every row of a dataset."""

import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from inspector.api.auditing import Audit
from inspector.cli.files import add_output_flag, check_output, is_html, write_sheet, write_text
from inspector.cli.flags import access_of, add_shared_flags, add_tokenizer_flag, ignored_rules, key_values, lanes_of
from inspector.cli.output import INTERRUPTED, exit_status, print_json, say_written, terminal
from inspector.cli.progress import progress_shown
from inspector.core.errors import InspectorError
from inspector.core.writing import check_targets, whole_or_absent
from inspector.recipes import reader_of_dataset_info


def add_parser(commands: Any) -> None:
    parser = commands.add_parser("audit", help="give every row of a dataset a fate and a cause")
    parser.add_argument("data", metavar="DATA", help="a file, a folder, a glob, or a Hub dataset id")
    parser.add_argument("shards", nargs="*", type=Path, metavar="FILE", help="further files, as a shell's glob gives")
    add_tokenizer_flag(parser)
    data = parser.add_argument_group("data")
    data.add_argument("--dataset-info", metavar="FILE", help=f"{reader_of_dataset_info().trainer}'s dataset_info.json")
    data.add_argument("--column", action="append", default=[], metavar="USUAL=OWN", help="such as prompt=query")
    data.add_argument("--role", action="append", default=[], metavar="USUAL=OWN", help="such as assistant=bot")
    data.add_argument("--encoding", metavar="E", help="default: UTF-8, or UTF-16 as Windows saves it")
    data.add_argument("--dtype", type=str.lower, metavar="TYPE", help="of a flat .bin file: uint16, uint32 or int32")
    data.add_argument("--sample", type=int, metavar="N", help="estimate from N random rows")
    data.add_argument("--jobs", type=int, metavar="N", help="processes to use; default: one for each core")
    data.add_argument("--ray", metavar="ADDRESS", help="run on the Ray cluster at HOST:PORT")
    data.add_argument("--group-by", metavar="COLUMN", help="compare tokenizers for each of its values")
    data.add_argument("--id-column", metavar="COLUMN", help="to keep in --rows; default: one named id, uuid or alike")
    after = parser.add_argument_group("repair and baseline")
    after.add_argument("--repair", type=Path, metavar="FILE", help="write the data with each row's checked fixes")
    after.add_argument("--drop-unrepaired", action="store_true", help="move rows that stay faulty to a file beside it")
    after.add_argument("--baseline", type=Path, metavar="FILE", help="known findings, which do not fail the audit")
    after.add_argument("--update-baseline", action="store_true", help="write all findings to that file")
    parser.add_argument("--rows", type=Path, metavar="FILE", help="write every row's fate: .csv, .jsonl or .parquet")
    add_output_flag(parser)
    add_shared_flags(parser)
    parser.set_defaults(run=audit)


def audit(flags: Namespace) -> int:
    from inspector.dataset.job import Outputs, audit_job
    from inspector.dataset.request import Request
    from inspector.dataset.sources import open_data, open_files

    access = access_of(flags)
    data = open_files([Path(flags.data), *flags.shards]) if flags.shards else open_data(flags.data, access)
    outputs = Outputs(flags.repair, flags.drop_unrepaired, flags.baseline, flags.update_baseline)
    if flags.rows and flags.rows.suffix.lower() not in (".csv", ".jsonl", ".parquet"):
        raise InspectorError(f"--rows writes .csv, .jsonl or .parquet, not {flags.rows.name}.")
    check_output(flags.output)
    request = Request(
        lanes_of(flags, flags.tokenizer),
        key_values(flags.column, "--column"),
        _roles(flags.role),
        flags.dataset_info,
        flags.encoding,
        flags.sample,
        flags.jobs,
        flags.ray,
        ignored_rules(flags),
        group_by=flags.group_by,
        id_column=flags.id_column,
        keeps_ids=bool(flags.rows),
        dtype=flags.dtype,
    )
    with audit_job(data, request, outputs, access) as job:
        check_targets(*outputs.paths, flags.rows, flags.output)
        # Ray announces a lost worker on standard output, which belongs to the result.
        with redirect_stdout(sys.stderr), progress_shown() as show, _stopped_by_signals(job.run.stop):
            outcome, repair = job.finish(lambda progress: show(str(progress), progress.done))
    result = Audit(outcome, repair)
    if flags.json:
        print_json(result.to_dict())
    else:
        result._print(terminal())
    if job.run.stop.is_set():
        print(f"inspector: {outcome.coverage.partial or 'Stopped early.'} No file was written.", file=sys.stderr)
        return INTERRUPTED
    for path in outputs.paths:
        say_written(path)
    _write_files(result, flags)
    return exit_status((finding.severity for lane in outcome.lanes for finding in lane.findings), flags.fail_on)


def _roles(pairs: list[str]) -> dict[str, list[str]]:
    roles: dict[str, list[str]] = {}
    for pair in pairs:
        ((usual, own),) = key_values([pair], "--role").items()
        roles.setdefault(usual, []).append(own)
    return roles


@contextmanager
def _stopped_by_signals(stop: threading.Event) -> Iterator[None]:
    """The first Ctrl-C ends the run with a report, and the second at once."""

    def handle(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    usual = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


def _write_files(result: Audit, flags: Namespace) -> None:
    if flags.rows:
        from inspector.dataset.table import write_rows

        with whole_or_absent(flags.rows) as draft:
            write_rows(result.outcome, draft, flags.rows.suffix.lower())
        say_written(flags.rows)
    if flags.output and is_html(flags.output):
        from inspector.views.audit_html import audit_file

        write_text(flags.output, audit_file(result.outcome, result.repair))
    elif flags.output:
        write_sheet(result._shareable(), flags.output)
