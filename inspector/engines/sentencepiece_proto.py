"""The fields of a SentencePiece model that we read or set. Others pass through unchanged.

The library's own generated module can need a newer protobuf than it declares, or than trainers allow.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

UNIGRAM, BPE = 1, 2
_FIELD = descriptor_pb2.FieldDescriptorProto
# Each field's number, type or message, and default.
_MESSAGES: dict[str, dict[str, tuple[int, Any, str | None]]] = {
    "Piece": {
        "piece": (1, _FIELD.TYPE_STRING, None),
        "score": (2, _FIELD.TYPE_FLOAT, None),
        "type": (3, _FIELD.TYPE_INT32, "1"),
    },
    "Trainer": {"model_type": (3, _FIELD.TYPE_INT32, str(UNIGRAM)), "byte_fallback": (35, _FIELD.TYPE_BOOL, None)},
    "Normalizer": {
        "precompiled_charsmap": (2, _FIELD.TYPE_BYTES, None),
        "add_dummy_prefix": (3, _FIELD.TYPE_BOOL, "true"),
        "remove_extra_whitespaces": (4, _FIELD.TYPE_BOOL, "true"),
    },
    "Model": {
        "pieces": (1, "Piece", None),
        "trainer_spec": (2, "Trainer", None),
        "normalizer_spec": (3, "Normalizer", None),
    },
}


def _model_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="sentencepiece")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field, (number, kind, default) in fields.items():
            label = _FIELD.LABEL_REPEATED if field == "pieces" else _FIELD.LABEL_OPTIONAL
            typed = {"type": _FIELD.TYPE_MESSAGE, "type_name": kind} if isinstance(kind, str) else {"type": kind}
            message.field.add(name=field, number=number, label=label, default_value=default, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Model"))


ModelProto = _model_class()
