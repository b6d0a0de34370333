"""An example: the row as written, beside a lenient typed view of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from inspector.core.fields import FieldPath
from inspector.core.measurement import Measurement
from inspector.core.targets import GivenTarget

Shape = Literal["text", "prompt", "chat", "preference", "choices", "tokens", "ids"]
USUAL_ROLES = ("system", "developer", "user", "assistant", "tool", "ipython", "function")
SHAREGPT_ROLES = {"human": "user", "gpt": "assistant", "function_call": "assistant", "observation": "tool"}
_MEDIA_COLUMNS = ("image", "images", "video", "videos", "audio", "audios")
_MEDIA_PARTS = ("image", "image_url", "video", "video_url", "audio", "audio_url", "input_audio")


class MalformedRow(Exception):
    """The row has a known shape, but a value that does not fit it."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause
        """A few words that hold for every row with this fault, so that an audit can group by them."""


class Unencodable(MalformedRow):
    """No tokenizer takes the row's text, whatever a trainer makes of its shape."""


class Piece(NamedTuple):
    text: str
    role: str
    """`text`, `pair`, `prompt` or `answer`; `template` for glue that no field holds."""
    field: FieldPath | None = None
    offset: int = 0


class Pieces(NamedTuple):
    """Text that needs no template."""

    name: str
    pieces: tuple[Piece, ...]

    def text_of(self, *roles: str) -> str:
        return "".join(piece.text for piece in self.pieces if piece.role in roles)


class Message(NamedTuple):
    fields: Mapping[str, Any]
    """As the template gets them."""
    origin: FieldPath | None = None
    """The message's place in the row, where the row holds it in this form."""
    content_field: FieldPath | None = None

    @property
    def role(self) -> str:
        return str(self.fields.get("role", ""))

    def row_field(self, path: FieldPath) -> FieldPath | None:
        """Where the row holds the value at `path` in this message."""
        if path[0] == "content":
            return self.content_field and (*self.content_field, *path[1:])
        return self.origin and (*self.origin, *path)


@dataclass(frozen=True, eq=False)
class Chat:
    name: str
    messages: tuple[Message, ...]
    tools: list[Any] | None = None
    template_args: Mapping[str, Any] = field(default_factory=dict)
    first_target: int = 0
    """Assistant turns before this one belong to the prompt."""
    keeps_nulls: bool = False
    """transformers 4 hands a template each null, which it then prints as `None`."""


class TokenList(NamedTuple):
    tokens: tuple[str, ...]
    pair: tuple[str, ...] | None = None


class GivenRow(NamedTuple):
    name: str
    ids: tuple[int, ...]
    labels: tuple[int, ...] | None = None
    """Of any length: an encoder-decoder's are a text of their own."""
    attention_mask: tuple[int, ...] | None = None
    position_ids: tuple[int, ...] | None = None
    document_starts: tuple[int, ...] | None = None
    """None where nothing in the batch marks them."""
    decoder_ids: tuple[int, ...] | None = None
    target: GivenTarget | None = None


class GivenIds(NamedTuple):
    """What a trainer has already built: one row, a pair, a set of choices or a collated batch."""

    rows: tuple[GivenRow, ...]
    pairs: tuple[tuple[str, str], ...] = ()
    """The names of each chosen row and its rejected one."""
    unread: tuple[str, ...] = ()
    """Keys that look as if they bear on the ids or the mask, and were not understood."""
    loss_shifts: bool | None = True
    """What the keys' names say of it."""
    mask_may_be_shifted: bool = False
    """The labels come from a mask that some trainers lay over the predicting positions, one before the targets."""
    has_media: bool = False
    editable: Mapping[str, str] = {}
    """The row's own spelling of `input_ids`, `labels` and `attention_mask`, if its labels alone decide the mask."""
    measured: Measurement | None = None
    is_of_dataset: bool = False


Variant = Pieces | Chat | TokenList | GivenIds


class Example(NamedTuple):
    row: Mapping[str, Any]
    shape: Shape
    variants: tuple[Variant, ...] = ()
    """One per sequence: a pair has two. Empty if the row is malformed."""
    problem: MalformedRow | None = None

    @property
    def chats(self) -> list[Chat]:
        return [variant for variant in self.variants if isinstance(variant, Chat)]

    @property
    def given(self) -> GivenIds | None:
        return next((variant for variant in self.variants if isinstance(variant, GivenIds)), None)

    @property
    def has_media(self) -> bool:
        """In a column, or among the parts of a message."""
        contents = (message.fields.get("content") for chat in self.chats for message in chat.messages)
        parts = (
            part for content in contents if isinstance(content, list) for part in content if isinstance(part, dict)
        )
        return any(map(self.row.get, _MEDIA_COLUMNS)) or any(part.get("type") in _MEDIA_PARTS for part in parts)
