"""A case in the fragment of an address, which browsers send to no server: `#case=VERSION.PAYLOAD`.

Version 1 is the case's JSON, compressed by zlib, in URL-safe base64 without padding.
"""

import base64
import re
import zlib
from contextlib import suppress
from urllib.parse import unquote

from inspector.core.errors import InspectorError
from inspector.inputs.pasted import read_pasted

MARK = "#case="
_VERSION = "1"
_DAMAGED = "This link is damaged; most likely it was cut short. Ask for the whole link, or for the saved case."


def fragment(case_text: str) -> str:
    payload = base64.urlsafe_b64encode(zlib.compress(case_text.encode(), 9)).rstrip(b"=")
    return f"{MARK}{_VERSION}.{payload.decode()}"


def is_link(text: str) -> bool:
    """A row may quote a link, so one counts only where there is no row: alone, in a note or in a shortcut."""
    if MARK not in text or text.lstrip().startswith("{"):
        return False
    with suppress(InspectorError):
        read_pasted(text)
        return False
    return True


def case_in_link(address: str, limit: int) -> bytes:
    """Unpacks no more than `limit` bytes."""
    parts = re.match(r"(\d{1,4})\.([\w-]+)", unquote(address.partition(MARK)[2]), re.ASCII)
    if not parts:
        raise InspectorError(_DAMAGED)
    if parts[1] != _VERSION:
        raise InspectorError(f"This link has version {parts[1]}, which is newer than this inspector. Update it.")
    unpacker = zlib.decompressobj()
    try:
        data = unpacker.decompress(base64.urlsafe_b64decode(parts[2] + "=="), limit + 1)
    except (ValueError, zlib.error) as error:
        raise InspectorError(_DAMAGED) from error
    if len(data) > limit:
        raise InspectorError(f"The case in this link is larger than the limit of {limit / 1e6:g} MB.")
    if not unpacker.eof:
        raise InspectorError(_DAMAGED)
    return data
