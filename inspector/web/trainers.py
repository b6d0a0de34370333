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
from inspector.web.inspect_tab import example_text
from inspector.web.serving import page_lane


def fill_lane(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    config = read_config(str(data.get("config") or ""), access)
    # Whatever an earlier config set must go, so only what no config speaks of stays.
    own = parse_lane(data.get("lane"))
    served = own.model.model_dump(include={"serving_template", "server", "stop_token_ids"}, exclude_none=True)
    base = Lane(tokenizer=own.tokenizer, loader=own.loader, name=None if "tokenizer" in config.lane else own.name)
    lane = config.applied_to(base.edited({"model": served}))
    return {"lane": lane.to_dict(), "summary": config.summary, "missing_model": config.missing_model}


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
