"""A trainer's YAML or JSON → its settings by name."""

import re
from itertools import islice
from typing import Any

from inspector.core.errors import InspectorError
from inspector.core.files import check_depth

_MOST_VALUES, _MOST_LEVELS = 20_000, 100
_BEFORE_VALUE = re.compile(r"^[ \xa0-]*(?:\w+\xa0?:[ \xa0]*)?", re.MULTILINE)


def read_document(text: str) -> dict[str, Any]:
    import yaml

    # A web page indents with no-break spaces, which YAML would take for part of a key.
    text = _BEFORE_VALUE.sub(lambda lead: lead[0].replace("\xa0", " "), text)
    try:
        # JSON may be indented with tabs, and YAML may not.
        values = yaml.safe_load(text.replace("\t", " ") if text.lstrip().startswith("{") else text)
    except yaml.MarkedYAMLError as error:
        place = f" (line {error.problem_mark.line + 1})" if error.problem_mark else ""
        raise InspectorError(f"The config is not valid YAML: {error.problem}{place}.") from error
    except Exception as error:  # For a value such as `!!bool 3`, PyYAML lets any of Python's errors through.
        raise InspectorError(f"The config is not valid YAML: {error!s:.100}.") from error
    if not isinstance(values, dict):
        raise InspectorError(
            "This is not a trainer config. Give YAML with lines such as `template: qwen`, or a command."
        )
    # A few aliases can stand for more values than memory holds, or for a list that contains itself.
    pending: list[Any] = [values]
    for value in islice(pending, _MOST_VALUES):
        if isinstance(value, dict | list | tuple | set) and len(pending) <= _MOST_VALUES:
            pending += [*value, *value.values()] if isinstance(value, dict) else value
        elif isinstance(value, int) and value.bit_length() > 256:
            raise InspectorError("The config holds a number too long for any setting. Is it the right file?")
    if len(pending) > _MOST_VALUES:
        raise InspectorError(f"The config expands to more than {_MOST_VALUES:,} values. Is it the right file?")
    check_depth(values, _MOST_LEVELS, "The config")
    return {str(key): value for key, value in values.items()}
