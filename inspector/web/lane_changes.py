"""What a fix or an audit changed in a lane. The page applies only that, so whatever else the user has set stays."""

from typing import Any

from inspector.core.case import Lane
from inspector.recipes import without_data_options


def changes(before: Lane, after: Lane) -> dict[str, Any]:
    """As `Lane.edited` takes them."""
    # A server's answers are for one example, and the page asks again for the next.
    old, new = (lane.edited({"model": {"server": None}}).to_dict() for lane in (before, after))
    found = _differing(old, new)
    for group in [name for name in found if isinstance(old.get(name, new.get(name)), dict)]:
        found[group] = _differing(old.get(group, {}), new.get(group, {}))
    return found


def split_changes(before: Lane, after: Lane) -> dict[str, Any]:
    """Those for the set-up, apart from those that describe the data and so must not outlast it."""
    for_setup = changes(without_data_options(before), without_data_options(after))
    options = changes(before, after).get("options", {})
    for_data = {name: value for name, value in options.items() if name not in for_setup.get("options", {})}
    return {"setup": for_setup, "data": for_data}


def _differing(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    return {name: new.get(name) for name in {**old, **new} if old.get(name) != new.get(name)}
