"""An audit, a check, a diff or a whole run as Markdown, for a GitHub issue."""

from inspector.api.results import Result
from inspector.sharing.markdown import fenced, headline


def sheet_markdown(result: Result) -> str:
    """A fenced block keeps the terminal's columns, and nothing in it is read as markup."""
    return f"{headline(result._verdict())}\n\n{fenced(str(result), 'text')}\n"
