"""A case inside a PNG: a `tEXt` chunk that holds its JSON, whose `schema` is the version."""

import struct
import zlib

from inspector.core.errors import InspectorError
from inspector.core.files import decode_text

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_OPENING = b"tEXttokenization-inspector\0"
_HEADER_END = 33


def case_chunk(case_text: str) -> bytes:
    """`case_text` is ASCII."""
    body = _OPENING + case_text.encode("ascii")
    return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))


def with_case(image: bytes, case_text: str) -> bytes:
    """The chunk comes before the pixels, so that a reader needs only the file's start."""
    return image[:_HEADER_END] + case_chunk(case_text) + image[_HEADER_END:]


def text_in(data: bytes, what: str) -> str:
    """Of a file that may be such a picture."""
    return decode_text(case_in_png(data) if data.startswith(SIGNATURE) else data, what)


def case_in_png(image: bytes) -> bytes:
    at = len(SIGNATURE)
    while at < len(image):
        end = at + 8 + int.from_bytes(image[at : at + 4])
        if image.startswith(_OPENING, at + 4):
            if zlib.crc32(image[at + 4 : end]).to_bytes(4) != image[end : end + 4]:
                raise InspectorError("The case in this PNG is damaged or cut off. Download the file again.")
            return image[at + 4 + len(_OPENING) : end]
        at = end + 4
    raise InspectorError(
        "This PNG has no saved case inside: a screenshot has none, and clipboards and image editors remove it. "
        "Ask for the file that Save PNG wrote."
    )
