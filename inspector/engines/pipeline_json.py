"""A `tokenizers` pipeline as JSON and back, with exactly the same ids."""

import json
from functools import lru_cache
from typing import cast

import tokenizers

_NO_MODEL = {"type": "WordLevel", "vocab": {}, "unk_token": ""}
_NO_AFFIXES = '"continuing_subword_prefix":{0},"end_of_word_suffix":{0}'


def written(backend: tokenizers.Tokenizer) -> str:
    """Two spellings of "none" become one, so that a folder's two readings can have one model."""
    return str(backend.to_str().replace(_NO_AFFIXES.format('""'), _NO_AFFIXES.format("null"), 1))


def compacted(pipeline: str) -> str:
    """Of what `written` gave. The library reads merges a fifth sooner as "a b" than as pairs."""
    head, start, rest = pipeline.rpartition('},"merges":[[')
    if not start or " " in rest or '"#version' in rest:
        return pipeline
    merges = [*map(" ".join, json.loads("[[" + rest.removesuffix("}}")))]
    return f'{head}}},"merges":{json.dumps(merges, ensure_ascii=False, separators=(",", ":"))}}}}}'


def parsed(pipeline: str) -> tokenizers.Tokenizer:
    """Of what `written` or `compacted` gave, in which the model comes last."""
    stages, _, model = pipeline.partition(',"model":')
    document = json.loads(stages + "}")
    backend = tokenizers.Tokenizer.from_str(json.dumps(document | {"model": _NO_MODEL, "added_tokens": []}))
    backend.model = _model(model.removesuffix("}"))
    added = ({name: value for name, value in token.items() if name != "id"} for token in document["added_tokens"])
    backend.add_tokens([tokenizers.AddedToken(**flags) for flags in added])
    return backend


def with_same_model(backend: tokenizers.Tokenizer) -> tokenizers.Tokenizer:
    """A copy to which tokens can be added. The model, which is nearly all of its memory, is shared."""
    copy = tokenizers.Tokenizer(backend.model)
    copy.normalizer, copy.pre_tokenizer, copy.decoder = backend.normalizer, backend.pre_tokenizer, backend.decoder
    copy.add_tokens([token for _, token in sorted(backend.get_added_tokens_decoder().items())])
    return copy


# It takes nearly all the time, and the next pipeline usually has the same one.
@lru_cache(maxsize=1)
def _model(text: str) -> tokenizers.models.Model:
    if not text.startswith('{"type":"Unigram"'):
        return cast(tokenizers.models.Model, tokenizers.Tokenizer.from_str(f'{{"model":{text}}}').model)
    # The library's parser can be off in a score's last digit, which decides ties such as how to cut "00000".
    model = json.loads(text)
    return tokenizers.models.Unigram([*map(tuple, model["vocab"])], model["unk_id"], model["byte_fallback"])
