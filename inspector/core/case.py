"""The one input: an example and the lanes to show it in. Lanes are validated here, once."""

import json
from collections.abc import Mapping
from contextlib import suppress
from os import PathLike, fspath
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, JsonValue, PrivateAttr, ValidationError, field_validator
from pydantic.json_schema import SkipJsonSchema

from inspector.core.access import Limits
from inspector.core.errors import InspectorError, unknown_name
from inspector.core.fields import value_at, with_values
from inspector.core.files import check_depth

SCHEMA = 1
BUILTIN = "builtin"
SHIPPED = "shipped"
# Every shape of example has one of these.
_ROW_KEYS = {
    *("text", "prompt", "instruction", "input", "question", "messages", "conversations", "segments", "tokens"),
    *("chosen", "chosen_messages", "input_ids", "chosen_ids", "chosen_input_ids", "prompt_ids"),
}

TokenText = Annotated[str, Field(min_length=1)]
TokenId = Annotated[int, Field(ge=0, lt=2**32)]


class Settings(BaseModel):
    """Base of everything that a user sets: no unknown key and no silent conversion."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)


class AddedToken(Settings):
    """The arguments of `tokenizers.AddedToken`."""

    content: TokenText
    special: bool = False
    normalized: bool | None = None
    lstrip: bool = False
    rstrip: bool = False
    single_word: bool = False


class Overrides(Settings):
    bos_token: TokenText | None = None
    eos_token: TokenText | None = None
    pad_token: TokenText | None = None
    add_bos_token: bool | None = None
    add_eos_token: bool | None = None
    legacy: bool | None = None
    split_special_tokens: bool | None = None
    added_tokens: list[AddedToken] = []
    unescape: bool | None = None

    @field_validator("added_tokens", mode="before")
    @classmethod
    def _allow_bare_strings(cls, tokens: Any) -> Any:
        if not isinstance(tokens, list):
            return tokens
        return [{"content": token} if isinstance(token, str) else token for token in tokens]


class ServerAnswer(Settings):
    text: str | None = None
    ids: list[TokenId] | None = None
    """Ollama gives only the text."""
    refusal: str | None = None


ServerKind = Literal["ollama", "llama.cpp", "vllm", "sglang", "tgi", "transformers"]


class ServerRecord(Settings):
    """What a server or a GGUF told. It has no address, so no case can make us call one."""

    kind: ServerKind
    name: str
    is_running: bool = True
    modelfile: str | None = None
    architecture: str | None = None
    start_ids: list[TokenId] | None = None
    stop_ids: list[TokenId] | None = None
    notes: list[str] = []
    """What is approximated."""
    answers: dict[str, ServerAnswer] = {}
    """By the checksum of what was asked, so that an edited row finds no stale answer."""
    sampled_rows: int | None = None
    """In an audit: about how many rows it was asked."""


class ModelFacts(Settings):
    serving_template: str | None = None
    # The inspector writes it, so it is left out of the schema from which the page makes its forms.
    server: SkipJsonSchema[ServerRecord | None] = None
    stop_token_ids: list[TokenId] | None = None
    embedding_rows: Annotated[int, Field(gt=0)] | None = None
    train_embeddings: bool | None = None

    @property
    def is_served(self) -> bool:
        """By something other than the tokenizer's own template."""
        return self.server is not None or self.serving_template not in (None, SHIPPED)


class FileMisread(Settings):
    """What an audit found that the trainer's file loader does to a row. The row alone cannot show it."""

    row: str
    """Its checksum."""
    kind: str
    headline: str
    message: str
    advice: str


class Lane(Settings):
    tokenizer: str = BUILTIN
    name: str | None = None
    loader: Literal["auto", "files"] = "auto"
    overrides: Overrides = Field(default_factory=Overrides)
    template: str | None = None
    template_args: dict[str, JsonValue] = {}
    recipe: str | None = None
    max_length: Annotated[int, Field(gt=0)] | None = None
    options: dict[str, JsonValue] = {}
    model: ModelFacts = Field(default_factory=ModelFacts)
    # The inspector writes these three, in pipeline/carried.py and pipeline/drawn.py.
    checksum: str | None = None
    """Of a tokenizer whose files could not travel, so that no other is taken for it."""
    drawn: str | None = None
    """A measured lane's tokens and findings, which are shown while its tokenizer is absent."""
    misread: FileMisread | None = None
    _live_tokenizer: Any = PrivateAttr(default=None)
    _live_server: Any = PrivateAttr(default=None)

    @property
    def live_tokenizer(self) -> Any:
        """The `transformers` object that the caller passed in place of a source, if any."""
        return self._live_tokenizer

    @property
    def live_server(self) -> Any:
        """The server that the user named in this very call, if any. It is never written out or read in."""
        return self._live_server

    @property
    def names_tokenizer(self) -> bool:
        """False where the built-in one only stands in."""
        return "tokenizer" in self.model_fields_set

    def asking(self, server: Any) -> Self:
        lane = self.model_copy()
        lane._live_server = server
        return lane

    def to_dict(self) -> dict[str, Any]:
        return {"tokenizer": self.tokenizer, **self.model_dump(exclude_defaults=True)}

    def edited(self, changes: Mapping[str, Any]) -> Self:
        """A copy with `changes`. A group such as `options` is merged key by key, and None removes a key."""
        fields = self.to_dict() if self.names_tokenizer else self.model_dump(exclude_defaults=True)
        for key, value in changes.items():
            fields[key] = _without_none({**fields.get(key, {}), **value}) if isinstance(value, Mapping) else value
        lane = validate(type(self), _without_none(fields), "lane field")
        lane._live_tokenizer, lane._live_server = self._live_tokenizer, self._live_server
        return lane


class Case(NamedTuple):
    example: Mapping[str, Any]
    lanes: tuple[Lane, ...]
    is_written: bool = False
    """It was written as a case, in which a lane without a tokenizer means the built-in one."""

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA, "example": dict(self.example), "lanes": [lane.to_dict() for lane in self.lanes]}


def parse_lane(lane: object) -> Lane:
    """Takes a lane's fields, a source, or a live `transformers` tokenizer."""
    if isinstance(lane, Lane):
        return lane
    fields = _without_none(lane) if isinstance(lane, Mapping) else {"tokenizer": lane}
    source, live = fields.get("tokenizer"), None
    if isinstance(source, PathLike):
        fields["tokenizer"] = fspath(source)
    elif hasattr(source, "added_tokens_decoder"):
        live = source
        fields["tokenizer"] = getattr(source, "name_or_path", "") or type(source).__name__
    parsed = validate(Lane, fields, "lane field")
    parsed._live_tokenizer = live
    return parsed


def parse_case(document: object) -> Case:
    """Takes a whole case, a saved report (which holds its case), or a bare example."""
    if not isinstance(document, Mapping):
        raise InspectorError('A case is a JSON object: {"schema": 1, "example": {...}, "lanes": [{...}]}.')
    if isinstance(document.get("case"), Mapping) and "example" in document["case"] and not _is_row(document):
        document = document["case"]
    if "example" not in document or _is_row(document):
        _refuse_a_result(document)
        return Case(document, ())
    if (schema := document.get("schema", SCHEMA)) != SCHEMA:
        advice = (
            "Update the inspector." if isinstance(schema, int) and schema > SCHEMA else f'Write "schema": {SCHEMA}.'
        )
        raise InspectorError(f"This case has schema {schema!r:.20} and this version reads schema {SCHEMA}. {advice}")
    lanes = document.get("lanes") or []
    if not isinstance(lanes, list):
        raise InspectorError('"lanes" must be a list, such as [{"tokenizer": "builtin"}].')
    if not isinstance(document["example"], Mapping):
        raise InspectorError('"example" must be an object, such as {"text": "Hello"}.')
    return Case(document["example"], tuple(map(parse_lane, lanes)), is_written=True)


def _is_row(document: Mapping[str, Any]) -> bool:
    """A dataset may have a column named `example` too, and even one named `schema`."""
    if isinstance(document.get("lanes"), list) or type(document.get("schema")) is int:
        return False
    return any(str(key).strip().lower() in _ROW_KEYS for key in document)


def _refuse_a_result(document: Mapping[str, Any]) -> None:
    """What the inspector wrote itself can have a key of a row, as an audit has `tokens`."""
    if document.get("schema") != SCHEMA or not (document.keys() == {"schema", "error"} or "versions" in document):
        return
    if "funnel" in document:
        advice = "To see one of its rows, give that row, with the audit's `lane` as --lane."
        raise InspectorError(f"This is the result of an audit, and it holds no example. {advice}")
    raise InspectorError("This is a result of the inspector that holds no example. Give a row, a case or a report.")


def check_lane_size(lane: Lane, limits: Limits) -> None:
    fields = lane.to_dict() | {"drawn": None}
    check_depth(fields, limits.json_depth, "The lane")
    if len(json.dumps(fields, ensure_ascii=False).encode(errors="replace")) > limits.lane_bytes:
        raise InspectorError(
            f"The lane's settings are larger than the limit of {limits.lane_bytes / 1e6:g} MB. "
            "Shorten its template, options or added tokens."
        )


SettingsT = TypeVar("SettingsT", bound=Settings)


def validate_known(kind: type[SettingsT], data: Mapping[str, Any], what: str) -> SettingsT:
    """For data that also holds keys meant for others."""
    return validate(kind, {key: data[key] for key in kind.model_fields if key in data}, what)


def validate(model: type[SettingsT], fields: Mapping[str, Any], what: str) -> SettingsT:
    try:
        return model.model_validate(dict(fields))
    except ValidationError as error:
        if (tidy := _respelt(fields, error)) is not None:
            return validate(model, tidy, what)
        first = error.errors()[0]
        location = [str(part) for part in first["loc"]]
        if first["type"] == "extra_forbidden":
            groups: dict[str, type[Settings]] = {"overrides": Overrides, "model": ModelFacts}
            owner = AddedToken if "added_tokens" in location[:-1] else groups.get(".".join(location[:-1]), model)
            raise InspectorError(unknown_name(what, location[-1], owner.model_fields)) from None
        problem = first["msg"].removeprefix("Value error, ")
        given = "" if first["type"] == "missing" else f", not {first['input']!r:.60}"
        raise InspectorError(f"The {what} {'.'.join(location)} is wrong. {problem}{given}.") from None


def _respelt(fields: Mapping[str, Any], error: ValidationError) -> Mapping[str, Any] | None:
    """64.0 can only mean 64, and among fixed choices `SFT` can only mean `sft`."""
    for problem in error.errors():
        given, place = problem["input"], problem["loc"]
        if problem["type"] == "int_type" and isinstance(given, float) and given.is_integer():
            meant: object = int(given)
        elif problem["type"] == "literal_error" and isinstance(given, str) and given != given.strip().lower():
            meant = given.strip().lower()
        else:
            continue
        with suppress(LookupError, TypeError):  # A union adds its own names to the place.
            if value_at(fields, place) is given:
                return dict(with_values(fields, {place: meant}))
    return None


def _without_none(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}
