"""What a server would send to the model."""

import os
import sys
from collections.abc import Sequence

from inspector.core.access import Access
from inspector.core.case import Lane
from inspector.core.printable import harmless


def served_with(
    lanes: Sequence[Lane], typed: str | os.PathLike[str] | None, model: str | None, access: Access
) -> tuple[Lane, ...]:
    """For a command or a script, which waits for a server that is loading."""
    if typed is None and not model:
        return tuple(lanes)
    from inspector.serving.sources import open_serving

    source = open_serving(typed or "", model, access, lambda notice: print(harmless(notice), file=sys.stderr))
    return tuple(map(source.applied_to, lanes or [Lane()]))
