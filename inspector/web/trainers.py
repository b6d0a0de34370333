"""The server side of the config box and of "Compare trainers"."""

from collections.abc import Mapping
from typing import Any

from inspector.core.access import Access
from inspector.core.case import Case, Lane, parse_lane
from inspector.inputs.pasted import read_pasted
from inspector.pipeline.lanes import admit
from inspector.pipeline.trainers import compare_trainers, verdict
from inspector.recipes.configs import read_config
from inspector.views.report_html import prose
from inspector.web.fitting_rows import fitting_row
from inspector.web.inspect_tab import example_text
from inspector.web.serving import page_lane


def fill_lane(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    """The config's own fields. With a `lane`, also a row that fits that lane under them."""
    config = read_config(str(data.get("config") or ""), access)
    answer = {"lane": config.lane, "summary": config.summary, "missing_model": config.missing_model}
    if "lane" in data:
        own = parse_lane(data["lane"])
        lane = config.applied_to(Lane(tokenizer=own.tokenizer, loader=own.loader))
        answer["example"] = example_text(fitting_row(lane, access))
    return answer


def compare(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    case = Case(read_pasted(str(data.get("example") or "")), (page_lane(data.get("lane"), access),))
    example, (lane,) = admit(case, access)
    groups = compare_trainers(example, lane, access)
    return {
        "verdict": verdict(groups),
        "groups": [
            {
                "trainers": group.trainers,
                "notes": [*map(prose, group.notes)],
                "html": prose(group.words),
                "is_kept": group.is_kept,
                "lane": group.case.lanes[0].to_dict(),
                "example": None if group.case.example == example.row else example_text(group.case.example),
            }
            for group in groups
        ],
    }


HANDLERS = (fill_lane, compare)
