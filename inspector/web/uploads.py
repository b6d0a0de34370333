"""Moves what a visitor uploaded out of Gradio's cache, which anyone who knows a path can read."""

import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gradio.utils import get_upload_folder

from inspector.core.access import Access
from inspector.core.errors import InspectorError
from inspector.engines.sources import UPLOAD_PREFIX


def keep_upload(data: Mapping[str, Any], access: Access) -> dict[str, Any]:
    """Returns the source that names these files for this visitor."""
    folder = moved_uploads(data, access)
    names = [path.name for path in folder.iterdir()]
    return {"source": f"{UPLOAD_PREFIX}{folder.name}/{names[0] if len(names) == 1 else f'{len(names)} files'}"}


def moved_uploads(data: Mapping[str, Any], access: Access) -> Path:
    """A new folder of this visitor's, with the files that the request names."""
    paths = [Path(str(path)).resolve() for path in data.get("paths") or []]
    cache = Path(get_upload_folder()).resolve()
    if access.uploads is None or not paths or not all(path.is_relative_to(cache) and path.is_file() for path in paths):
        raise InspectorError("The upload did not arrive. Choose the files again.")
    folder = access.uploads / uuid.uuid4().hex
    folder.mkdir(parents=True)
    for path in dict.fromkeys(paths):
        shutil.move(path, folder / path.name)
    return folder
