"""A result that holds no case, as the page's Share menu takes it."""

from typing import Any

from inspector.api.results import Result
from inspector.sharing.sheets import sheet_markdown
from inspector.views.picture import SCALE, WIDTH


def sheet(result: Result) -> dict[str, Any]:
    """`drawPicture` takes it as it is."""
    return {"html": result._sheet(), "width": WIDTH, "scale": SCALE, "chunk": "", "markdown": sheet_markdown(result)}
