"""Gives the view's places to libraries that open files in native code, where no wrapper or audit hook sees them."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import stat
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from inspector.probe.guards.files import is_same_file
from inspector.probe.guards.view import FileView, file_kind
from inspector.probe.patches import Patches

_PATH_KEYWORDS = {
    *("path", "filename", "file", "files", "name", "f", "database", "where", "sink", "dest", "source", "folder"),
    *("path_or_paths", "input_file", "output_file", "base_dir", "incomplete_path", "vocab", "merges"),
}
_POLARS_FORMATS = ("parquet", "csv", "ndjson", "json", "ipc")
_NATIVE_READERS = (
    *("torch:_C.PyTorchFileReader", "torch:_C.import_ir_module", "safetensors:safe_open", "ctypes:CDLL.__init__"),
    *("tokenizers:Tokenizer.from_file", "tokenizers:Tokenizer.train"),
    *(f"tokenizers:models.{kind}.{name}" for kind in ("BPE", "WordPiece") for name in ("from_file", "read_file")),
    *("sentencepiece:SentencePieceProcessor.LoadFromFile", "pyarrow:input_stream", "pyarrow.dataset:dataset"),
    *("pyarrow.ipc:RecordBatchStreamReader.__init__", "pyarrow.ipc:RecordBatchFileReader.__init__"),
    *("pyarrow.parquet.core:ParquetFile.__init__", "pyarrow.parquet.core:ParquetDataset.__init__"),
    *("pyarrow.csv:read_csv", "pyarrow.csv:open_csv", "pyarrow.json:read_json", "pyarrow.json:open_json"),
    *("pyarrow.feather:read_table", "pyarrow.feather:read_feather", "cv2:imread"),
    *(f"polars:{verb}_{kind}" for verb in ("read", "scan") for kind in _POLARS_FORMATS),
)
# Each with the position of its path.
_NATIVE_WRITERS = {
    **dict.fromkeys(("pyarrow:output_stream", "pyarrow:create_memory_map", "cv2:imwrite"), 0),
    **dict.fromkeys(("torch:_C.ScriptModule.save", "torch:_C.ScriptFunction.save", "tokenizers:Tokenizer.save"), 1),
    **dict.fromkeys((f"pyarrow.ipc:RecordBatch{kind}Writer.__init__" for kind in ("Stream", "File")), 1),
    **dict.fromkeys(("pyarrow.parquet.core:ParquetWriter.__init__", "pyarrow.feather:write_feather"), 1),
    **{f"polars:{verb}_{kind}": 1 for verb in ("DataFrame.write", "LazyFrame.sink") for kind in _POLARS_FORMATS},
    **{"pyarrow.csv:write_csv": 1, "pyarrow.csv:CSVWriter": 0, "pyarrow.orc:ORCWriter.__init__": 1},
    "huggingface_hub.file_download:xet_get": 0,
}
_WRITERS_OF_FOLDERS = {"tokenizers:models.Model.save": 1, "pyarrow.dataset:write_dataset": 1}
# The mode follows the path.
_NATIVE_OPENERS = {"pyarrow:OSFile": 0, "pyarrow:memory_map": 0, "h5py:File.__init__": 1}


def redirect_native_code(patches: Patches, view: FileView) -> None:
    places = _NativePlaces(view)
    patches.guard("torch:_C.PyTorchFileWriter", partial(_with_place, places.to_replace, 0))
    patches.guard("safetensors:serialize_file", partial(_with_place, places.to_replace, 1))
    for target in _NATIVE_READERS:
        patches.wrap(target, partial(_with_place, places.to_read, None))
    for targets, place in ((_NATIVE_WRITERS, places.to_replace), (_WRITERS_OF_FOLDERS, places.to_add_to)):
        for target, position in targets.items():
            patches.wrap(target, partial(_with_place, place, position))
    for target, position in _NATIVE_OPENERS.items():
        patches.wrap(target, partial(places.open_by_mode, position))
    for target in ("torch:from_file", "torch:UntypedStorage.from_file"):
        patches.wrap(target, places.map_file)
    patches.wrap("torch.distributed.rendezvous:FileStore", partial(_with_place, places.to_update, 0))
    patches.wrap("_sqlite3:connect", partial(_with_place, places.to_database, 0))
    patches.wrap("sentencepiece:SentencePieceTrainer._Train", places.train_pieces)
    patches.wrap("pyarrow.fs:LocalFileSystem", places.arrow_file_system)


def _with_place(place: Callable[[str], str], position: int | None, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """With no position, any argument may be a path."""

    def placed(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(placed, value)]
        if not isinstance(value, (str, os.PathLike)) or "://" in (given := os.fsdecode(value)):
            return value
        return value if not given or (found := place(given)) == given else found

    if kwargs.get("filesystem") is not None and "Local" not in type(kwargs["filesystem"]).__name__:
        return original(*args, **kwargs)
    args = tuple(placed(value) if position in (at, None) else value for at, value in enumerate(args))
    return original(*args, **{name: placed(it) if name in _PATH_KEYWORDS else it for name, it in kwargs.items()})


class _NativePlaces:
    def __init__(self, view: FileView) -> None:
        self._view = view

    def to_read(self, given: str) -> str:
        view = self._view
        with suppress(OSError, ValueError):  # It is no path.
            place = view.place(path := view.resolve(given))
            if view.is_changed(path):
                return view.take_over(path) if file_kind(place) == stat.S_IFDIR else place
            return given if not file_kind(place) or is_same_file(given, place) else place
        return given

    def to_replace(self, given: str) -> str:
        return self._view.to_write(self._view.resolve(given), keeps_content=False)

    def to_update(self, given: str) -> str:
        return self._view.to_write(self._view.resolve(given))

    def to_add_to(self, given: str) -> str:
        os.makedirs(given, exist_ok=True)
        self._view.fill(place := self.to_update(given))
        return place

    def to_database(self, given: str) -> str:
        if given.startswith("file:"):
            address = urlsplit(given)
            if "mode=memory" in address.query or address.path in ("", ":memory:"):
                return given
            place = self.to_read if "mode=ro" in address.query else self.to_database
            return f"file:{quote(place(unquote(address.path)))}?{address.query}"
        for log in filter(os.path.exists, (f"{given}-wal", f"{given}-journal")):
            self.to_update(log)
        return given if given == ":memory:" else self.to_update(given)

    def open_by_mode(self, position: int, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        mode = str(args[position + 1] if len(args) > position + 1 else kwargs.get("mode", "r"))
        place = self.to_read if mode in ("r", "rb") else self.to_update
        return _with_place(place, position, original, *args, **kwargs)

    def map_file(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_shared = any(args[1:2]) or kwargs.get("shared")
        return _with_place(self.to_update if is_shared else self.to_read, 0, original, *args, **kwargs)

    def train_pieces(self, original: Any, arg: str | None = None, **options: Any) -> Any:
        for word in shlex.split(arg or ""):
            name, has_value, value = word.lstrip("-").partition("=")
            options[name] = value if has_value else "true"
        if texts := options.get("input"):
            texts = texts if isinstance(texts, list) else str(texts).split(",")
            options["input"] = [self.to_read(os.fspath(text)) for text in texts]
        if prefix := options.get("model_prefix"):
            self.to_replace(f"{prefix}.vocab")
            options["model_prefix"] = re.sub(r"\.model$", "", self.to_replace(f"{prefix}.model"))
        return original(**options)

    def arrow_file_system(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        def placed(name: str, place: Callable[[str], str]) -> Any:
            return lambda *args, **kwargs: _with_place(place, 1, getattr(original, name), *args, **kwargs)

        def clear(_: Any, path: str, **__: Any) -> None:
            shutil.rmtree(path, ignore_errors=True)
            os.makedirs(path)

        methods = {
            **{name: placed(name, self.to_read) for name in ("open_input_file", "open_input_stream")},
            **{name: placed(name, self.to_update) for name in ("open_output_stream", "open_append_stream")},
            **{"delete_file": staticmethod(os.remove), "delete_dir": staticmethod(shutil.rmtree)},
            **{"move": staticmethod(os.replace), "copy_file": staticmethod(shutil.copyfile)},
            "create_dir": lambda _, path, **__: os.makedirs(path, exist_ok=True),
            "delete_dir_contents": clear,
        }
        return type(original.__name__, (original,), methods)(*args, **kwargs)
