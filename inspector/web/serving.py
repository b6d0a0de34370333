"""Serving on the page: a lane may name a server, a GGUF or a file, beside the fields of a case.

Only the page's Serving box writes that name. A case has no such field and is refused with one, so no link, picture or
case can make us call a URL.
"""

import threading
from collections.abc import Mapping
from typing import Any

from cachetools import LRUCache, cached

from inspector.core.access import Access
from inspector.core.case import Lane, Settings, parse_lane, validate, validate_known
from inspector.core.errors import InspectorError
from inspector.core.files import decode_text, read_bytes
from inspector.serving.gguf import is_gguf
from inspector.serving.sources import ServingSource, open_serving, template_in
from inspector.web.stamps import file_stamp
from inspector.web.uploads import Upload, arrived, as_tokenizer

_FIELD = "serving"


class _Named(Settings):
    source: str
    model: str = ""
    attempt: str = ""
    """Another one asks the server anew."""


def page_lane(fields: object, access: Access) -> Lane:
    """A template of the lane's own goes before the source's: that is how a fix is applied."""
    if not isinstance(fields, dict) or _FIELD not in fields:
        return parse_lane(fields)
    lane = parse_lane({name: value for name, value in fields.items() if name != _FIELD})
    named = validate(_Named, fields[_FIELD] if isinstance(fields[_FIELD], dict) else {}, "serving field")
    source = _opened(named, file_stamp(named.source, access), access)
    return source._replace(template=lane.model.serving_template or source.template).applied_to(lane)


@cached(LRUCache(16), condition=threading.Condition())
def _opened(named: _Named, stamp: object, access: Access) -> ServingSource:
    return open_serving(named.source, named.model or None, access)


def read_serving(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    """Of an uploaded file: the `source` that names a GGUF, or else its `text`."""
    request = validate_known(Upload, data, "request field")
    with arrived(request, access) as files:
        if len(files) != 1:
            raise InspectorError("Give one file: a Jinja template, a Modelfile or a GGUF.")
        ((name, path),) = files.items()
        if is_gguf(path):
            return as_tokenizer(files, request, access)
        return {"text": template_in(decode_text(read_bytes(path, access.limits.lane_bytes), name), name)}


HANDLERS = (read_serving,)
