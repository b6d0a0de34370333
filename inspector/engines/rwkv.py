"""RWKV's vocabulary, through the LPE engine: each line is an id, a Python literal and its length in bytes."""

import ast
import re
from dataclasses import replace
from pathlib import Path

from inspector.core.case import AddedToken, Overrides
from inspector.core.engine import MOST_IDS, Engine
from inspector.core.errors import LoadError
from inspector.core.files import read_text
from inspector.engines.declared import Declared
from inspector.engines.vocabs_txt import LIBRARY, TITLE, LpeCodec

# Only the escapes that `repr` writes: Python would warn of any other, and keep it.
_ESCAPE = r"""\\[\\'"nrtxuU]"""
_LINE = re.compile(rf"""([0-9]{{1,9}}) (b?(?:'(?:[^'\\]|{_ESCAPE})*'|"(?:[^"\\]|{_ESCAPE})*")) ([0-9]{{1,9}})""")
_END = "<|endoftext|>"
_ASSUMED = f"RWKV's vocabulary does not list id 0, which ends a text. Here it is spelled `{_END}`."


def read(path: Path, declared: Declared, overrides: Overrides) -> Engine:
    listed = {0: _END.encode()}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            try:
                token, piece = _entry(line.strip())
            except (ValueError, SyntaxError):
                raise LoadError(
                    f"Line {number} of {path.name} is not an id, a quoted piece and its length. "
                    "If the file was cut off, download it again."
                ) from None
            listed[token] = piece
    codec = LpeCodec([listed.get(token, b"") for token in range(max(listed) + 1)])
    engine = Engine(codec, LIBRARY, f"{TITLE}, as RWKV does", title=TITLE)
    if 0 in declared.added:
        return engine
    return replace(engine, added={0: AddedToken(content=_END, special=True)}, special={"eos_token": _END}).noting(
        _ASSUMED
    )


def _entry(line: str) -> tuple[int, bytes]:
    parts = _LINE.fullmatch(line)
    if not parts or int(parts[1]) >= MOST_IDS:
        raise ValueError(line)
    value = ast.literal_eval(parts[2])
    piece = value.encode() if isinstance(value, str) else value
    if len(piece) != int(parts[3]):
        raise ValueError(line)
    return int(parts[1]), piece
