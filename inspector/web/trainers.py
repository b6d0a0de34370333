"""The server side of the config box and of "Compare trainers"."""

import json
from collections.abc import Mapping
from typing import Any

from inspector.core.access import Access
from inspector.core.case import Case, parse_lane
from inspector.inputs.pasted import read_pasted
from inspector.pipeline.lanes import admit
from inspector.pipeline.trainers import compare_trainers, verdict
from inspector.recipes.configs import read_config
from inspector.views.report_html import prose


def fill_lane(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    config = read_config(str(data.get("config") or ""), access)
    lane = config.applied_to(parse_lane(data.get("lane")))
    return {"lane": lane.to_dict(), "summary": config.summary, "missing_model": config.missing_model}


def compare(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    case = Case(read_pasted(str(data.get("example") or "")), (parse_lane(data.get("lane")),))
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
                "example": None
                if group.case.example == example.row
                else json.dumps(group.case.example, ensure_ascii=False, indent=2),
            }
            for group in groups
        ],
    }
