"""Messages → text with spans."""

from inspector.templates.locate import RenderedChat, locate
from inspector.templates.renderer import Renderer

__all__ = ["RenderedChat", "Renderer", "locate"]
