"""What kind of model a tokenizer serves, and how long a row that model takes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from inspector.core.engine import Engine

_LENGTH_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "max_sequence_length", "seq_length")
# Tokenizers that know no limit write 1e30, 2**31 or the like.
_HUGE = 10**9

# By `model_type`, or by a GGUF's architecture. RoBERTa's kin count positions from the pad id plus one.
_COUNT_FROM_PAD = {"roberta", "roberta-prelayernorm", "xlm-roberta", "xlm-roberta-xl", "camembert", "mpnet", "xmod"}
_COUNT_FROM_PAD |= {"longformer", "data2vec-text", "luke", "esm", "ibert"}
_BERTS = {"bert", "distilbert", "albert", "electra", "deberta", "deberta-v2", "ernie", "mobilebert", "big_bird"}
_BERTS |= {"megatron-bert", "roformer", "rembert", "convbert", "squeezebert", "layoutlm", "xlm", "flaubert"}
_BARTS = {"bart", "mbart", "plbart", "marian", "pegasus", "blenderbot", "blenderbot-small", "mvp"}
_GPTS = {"gpt2", "openai-gpt", "gpt_neo", "gpt_bigcode", "starcoder", "opt", "gptj", "codegen", "ctrl", "biogpt", "mpt"}
_T5S = {"t5", "mt5", "umt5", "longt5", "switch_transformers"}
_FIXED_TABLE = _COUNT_FROM_PAD | _BERTS | _BARTS | _GPTS
_RELATIVE = _T5S | {"t5encoder", "xlnet", "bloom", "mamba", "mamba2", "falcon_mamba", "rwkv", "rwkv6", "rwkv7"}
_ENCODERS = _COUNT_FROM_PAD | _BERTS | {"modernbert", "eurobert", "nomic_bert", "t5encoder"}
_ENCODER_DECODERS = _T5S | _BARTS | {"m2m_100"}
# For a tokenizer with no model config. RoBERTa's class is absent, since BART uses it too.
_TYPE_OF_CLASS = {
    **dict.fromkeys(("T5", "MT5", "ByT5"), "t5"),
    **dict.fromkeys(("Bart", "MBart", "MBart50", "Marian", "Pegasus", "Nllb", "M2M100"), "bart"),
    **dict.fromkeys(("Bert", "DistilBert", "Albert", "Electra", "XLMRoberta", "Camembert", "MPNet"), "bert"),
}


class Architecture(NamedTuple):
    max_positions: int | None = None
    has_absolute_positions: bool = False
    is_encoder: bool = False
    is_encoder_decoder: bool = False
    head: Literal["tags", "class"] | None = None
    label_names: tuple[str, ...] = ()
    text_limit: int | None = None
    model_type: str = ""

    def laid_over(self, engine: Engine) -> Engine:
        return replace(engine, **self._asdict())


def from_configs(
    model: Mapping[str, Any], tokenizer_class: str | None, tokenizer_limit: object, embedder: Mapping[str, Any]
) -> Architecture:
    """The model's config comes first: scripts save their own `max_length` as the tokenizer's limit.

    `embedder` is the config of sentence-transformers, whose later releases do keep their limit in the tokenizer's.
    """
    family = (tokenizer_class or "").removesuffix("Fast").removesuffix("Tokenizer")
    kind = str(model.get("model_type") or _TYPE_OF_CLASS.get(family, ""))
    declared = next(filter(None, (_length(model.get(key)) for key in _LENGTH_KEYS)), None)
    is_rotary = model.get("position_embedding_type") == "rotary"
    is_absolute = declared is not None and kind in _FIXED_TABLE and not is_rotary
    if declared and is_absolute and kind in _COUNT_FROM_PAD:
        pad = model.get("pad_token_id")
        declared = _length(declared - (pad if isinstance(pad, int) else 1) - 1)
    limit = declared or _length(tokenizer_limit)
    is_relative = kind in _RELATIVE or model.get("position_biased_input") is False or model.get("alibi") is True
    if limit and (is_relative or any(_reaches_past(limit, scaling) for scaling in _scalings(model))):
        limit = None
    is_encoder_decoder = model.get("is_encoder_decoder", kind in _ENCODER_DECODERS) is True
    is_encoder = kind in _ENCODERS and not (is_encoder_decoder or model.get("is_decoder") or model.get("causal"))
    classes = str(model.get("architectures"))
    own_limit = _length(embedder.get("max_seq_length")) or min(
        filter(None, (limit, _length(tokenizer_limit))), default=0
    )
    return Architecture(
        limit,
        is_absolute and limit is not None,
        is_encoder,
        is_encoder_decoder,
        "tags" if "ForTokenClass" in classes else "class" if "ForSequenceClass" in classes else None,
        _label_names(model.get("id2label")),
        own_limit if embedder and own_limit else None,
        kind,
    )


def _label_names(by_number: object) -> tuple[str, ...]:
    """LABEL_0 is what transformers writes where nobody named them."""
    known = by_number if isinstance(by_number, Mapping) else {}
    names = tuple(str(known.get(str(number), "LABEL_")) for number in range(len(known)))
    return () if any(name.startswith("LABEL_") for name in names) else names


def from_gguf(metadata: Mapping[str, Any]) -> Architecture:
    kind = str(metadata.get("general.architecture"))
    own = {key.removeprefix(f"{kind}."): value for key, value in metadata.items()}
    scaling = {
        "factor": own.get("rope.scaling.factor"),
        "original_max_position_embeddings": own.get("rope.scaling.original_context_length"),
    }
    model = {"model_type": kind, "max_position_embeddings": own.get("context_length"), "rope_scaling": scaling}
    found = from_configs(model, None, None, {})
    return found._replace(is_encoder=found.is_encoder or own.get("attention.causal") is False)


def _length(value: object) -> int | None:
    return int(value) if isinstance(value, int | float) and 1 < value < _HUGE else None


def _scalings(model: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """One for the model, or one for each kind of layer."""
    settings = model.get("rope_scaling") or model.get("rope_parameters")
    if isinstance(settings, Mapping):
        yield from (scaling for scaling in (settings, *settings.values()) if isinstance(scaling, Mapping))


def _reaches_past(limit: int, scaling: Mapping[str, Any]) -> bool:
    """Llama 3.1 declares its scaled length; a Qwen with YaRN turned on still declares the unscaled one."""
    factor, original = scaling.get("factor"), _length(scaling.get("original_max_position_embeddings"))
    # Llama 3.2's factor is 32 for a length 16 times the original: this kind scales frequencies, not the length.
    return (
        isinstance(factor, int | float)
        and scaling.get("rope_type") != "llama3"
        and factor * (original or limit) > limit
    )
