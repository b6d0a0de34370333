"""Renders a Go template as Ollama 0.24 does.

A template worker loads this folder without the package around it, so its modules import only each other.
"""

from collections.abc import Iterator
from typing import Any

from gotpl import BudgetExceededError, TemplateError, TemplateSyntaxError

from .chats import ChatRefused, render
from .tree import parsed


def answer(request: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """One result for each chat, which is a request of Ollama's own."""
    for chat in request["chats"]:
        try:
            text = render(parsed(request["template"]), chat, request["clock"])
            text.encode()
            yield {"text": text}
        except MemoryError:
            yield {"error": "it needs more memory than the limit allows", "kind": "limit"}
        except BudgetExceededError:
            yield {"error": "it writes more than the limit allows", "kind": "limit"}
        except TemplateSyntaxError as error:
            yield {
                "error": f"line {error.line} of the template: {str(error).partition(' ')[2]}"[:500],
                "kind": "syntax",
            }
        except ChatRefused as error:
            yield {"error": str(error), "kind": "rejected"}
        except (TemplateError, ValueError, RecursionError) as error:
            yield {"error": str(getattr(error, "message", error))[:500], "kind": "crashed"}
