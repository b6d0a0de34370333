"""The drop zone's server side: sorts files or a pasted text, and hands each kind back as the page holds it."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from inspector.core.access import Access
from inspector.core.case import validate_known
from inspector.core.errors import InspectorError
from inspector.core.printable import listing
from inspector.web.kinds import Kind, kind_of_file, kind_of_text, text_of
from inspector.web.runs import compare_saved_runs, open_saved_run
from inspector.web.uploads import Upload, arrived, as_dataset, as_tokenizer

_TAKEN = (
    "The page takes a dataset row, a dataset, a trainer's config or command, printed ids, one or two saved runs, "
    "a tokenizer's files, a chat template, a Modelfile, or a saved case or picture."
)


def take_files(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    request = validate_known(Upload, data, "request field")
    with arrived(request, access) as files:
        by_kind: defaultdict[Kind | None, dict[str, Path]] = defaultdict(dict)
        for name, path in files.items():
            by_kind[kind_of_file(path, access, is_alone=len(files) == 1)][name] = path
        left_out = [*by_kind.pop(None, {})]
        if not by_kind:
            raise InspectorError(f"The inspector cannot tell what to do with {listing(left_out, 4)}. {_TAKEN}")
        answer: dict[str, Any] = {"texts": {}}
        if tokenizer := by_kind.pop("tokenizer", None):
            answer["tokenizer"] = as_tokenizer(tokenizer, request, access)
        if dataset := by_kind.pop("dataset", None):
            answer["dataset"] = as_dataset(dataset, access)
        for kind, named in by_kind.items():
            first, *others = named
            if kind == "run" and others:
                answer["run"] = compare_saved_runs([named[first], named[others.pop(0)]], access)
            elif kind == "run":
                answer["run"] = open_saved_run(named[first], access)
            else:
                answer["texts"][kind] = {"name": first, "text": text_of(named[first], access)}
            left_out += others
        return {**answer, "left_out": left_out}


def sort_text(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    if (kind := kind_of_text(str(data.get("text")), access)) is None:
        raise InspectorError(f"The inspector cannot tell what this text is. {_TAKEN}")
    return {"kind": kind}


HANDLERS = (take_files, sort_text)
