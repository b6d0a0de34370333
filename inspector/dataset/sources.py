"""Turns what a user gave as data into shards or a stream of rows."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from inspector.core.access import Access
from inspector.core.errors import InspectorError
from inspector.core.files import parse_json, read_bytes
from inspector.core.printable import listing, quote, shorten
from inspector.core.writing import spare
from inspector.dataset.checksums import with_checksums
from inspector.dataset.readers import SUFFIXES, data_suffix, read_file, token_arrays
from inspector.dataset.records import Record, Scan
from inspector.dataset.splits import TRAIN, splits_of
from inspector.dataset.spool import SizedSpooled, Spooled, record_of_any
from inspector.dataset.token_files import TokenRows

# The wheel has a copy of assets/datasets here. A checkout, and so a Space, has only the original.
_PACKAGED_SAMPLES = Path(__file__).with_name("samples")
SAMPLES = _PACKAGED_SAMPLES if _PACKAGED_SAMPLES.is_dir() else Path(__file__).parents[2] / "assets" / "datasets"
_HUB_ID = re.compile(r"(?:https://huggingface\.co/datasets/)?(\w[\w.-]*/\w[\w.-]*)(?::([\w.-]+))??(?::([\w.-]+))?")
_NOT_DATA = {"dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json", "config.json"}


class Shard(NamedTuple):
    path: Path
    name: str

    def records(self, scan: Scan) -> Iterator[Record]:
        records = with_checksums(read_file(self.path, scan), self.path, scan)
        return (record._replace(file=self.name) for record in records)


@dataclass(frozen=True)
class Data:
    name: str | None
    shards: tuple[Shard, ...] = ()
    rows: Iterable[Any] = ()
    folder: Path | None = None
    """Where the shards are all the data files of a folder, which may be of several splits."""
    is_folder: bool = False
    token_files: tuple[Path, ...] = ()
    """Only a tokenizer can part them into `rows`."""

    @property
    def token_rows(self) -> TokenRows | None:
        return self.rows if isinstance(self.rows, TokenRows) else None

    def training_split(self) -> tuple["Data", str | None]:
        """With a sentence on what that leaves out."""
        if self.folder is None:
            return self, None
        shards = {shard.path.relative_to(self.folder).as_posix(): shard for shard in self.shards}
        splits = splits_of(self.folder, [*shards])
        if TRAIN not in splits and [*splits.values()] != [[*shards]]:
            raise InspectorError(
                f"As `datasets` reads it, {self.name} has no split `train`, only {listing([*map(quote, splits)])}. "
                "A trainer's loader would find nothing to train on. Give the files that you train on."
            )
        if TRAIN not in splits:
            return (
                self,
                f"By its files' names, this is the split {quote(min(splits))}, which a trainer does not train on.",
            )
        others = [quote(name) for name in sorted(shards.keys() - splits[TRAIN])]
        said = f"Only the split `train` was read, as `datasets` names it. Left out: {listing(others, 6)}."
        return replace(
            self, shards=tuple(shards[name] for name in splits[TRAIN]), folder=None
        ), said if others else None

    @property
    def shard_bytes(self) -> int:
        return sum(shard.path.stat().st_size for shard in self.shards)

    @property
    def is_finite(self) -> bool:
        return bool(self.shards) or isinstance(self.rows, Sized)

    def records(self, reading: Scan) -> Iterator[Record]:
        total = len(self.rows) if isinstance(self.rows, Sized) else None
        for number, row in enumerate(self.rows, 1):
            yield (row if isinstance(row, Record) else record_of_any(row))._replace(
                done=number / total if total else None
            )
        for shard, before, share in self.shares():
            for record in shard.records(reading):
                yield record._replace(done=record.done and before + share * record.done)

    def shares(self) -> Iterator[tuple[Shard, float, float]]:
        """Each shard, with the share of the bytes that lies before it and in it."""
        sizes = [shard.path.stat().st_size for shard in self.shards]
        total, before = sum(sizes) or 1, 0
        for shard, size in zip(self.shards, sizes, strict=True):
            yield shard, before / total, size / total
            before += size


def open_data(data: object, access: Access) -> Data:
    if isinstance(data, Data):
        return data
    if isinstance(data, str | os.PathLike):
        return _named(os.fspath(data), access)
    if isinstance(data, Mapping) and "train" in data:
        data = data["train"]
    if hasattr(data, "itertuples"):
        return Data(None, rows=_Frame(data))
    if hasattr(data, "to_batches"):
        from inspector.dataset.readers.arrow_rows import plain_rows

        return Data(
            None, rows=_Restarting(lambda: (row for batch in data.to_batches(256) for row in plain_rows(batch)))
        )
    if isinstance(data, Mapping | bytes) or not isinstance(data, Iterable):
        raise InspectorError(f"The data must be a path or an iterable of rows, and this is a {type(data).__name__}.")
    spare((file["filename"] for file in getattr(data, "cache_files", ())), "a part of the data")
    # Only these are known to give the same rows a second time. `datasets` objects have features.
    if isinstance(data, Sequence) or hasattr(data, "features"):
        return Data(None, rows=data)
    return Data(None, rows=SizedSpooled(data) if isinstance(data, Sized) else Spooled(data))


def open_files(paths: Sequence[Path]) -> Data:
    for path in paths:
        if not os.path.isfile(path):  # noqa: PTH113 (it never raises)
            raise InspectorError(f"{shorten(str(path), 200)} is not a file. Give several files, or one folder.")
    if not (shards := {path for path in paths if path.name not in _NOT_DATA}):
        raise InspectorError("These files describe a dataset and hold no rows.")
    return files_as_data(min(shards).name if len(shards) == 1 else f"{len(shards)} files", shards)


def files_as_data(name: str, paths: Iterable[Path]) -> Data:
    found = sorted((path.absolute() for path in paths), key=_natural_order)
    spare(found, "a part of the data")
    if any(path.suffix.lower() in token_arrays.SUFFIXES for path in found):
        return Data(name, token_files=_token_files(found))
    top = Path(os.path.commonpath([path.parent for path in found]))
    return Data(name, tuple(Shard(path, path.relative_to(top).as_posix()) for path in found))


def _token_files(paths: Sequence[Path]) -> tuple[Path, ...]:
    """An index stands for the ids beside it."""
    if others := [path.name for path in paths if path.suffix.lower() not in token_arrays.SUFFIXES]:
        raise InspectorError(f"Files of ids and other data, such as {others[0]}, are audited apart. Give one kind.")
    found = dict.fromkeys(path.with_suffix(".bin") if path.suffix.lower() == ".idx" else path for path in paths)
    spare([*found, *(path.with_suffix(".idx") for path in found)], "a part of the data")
    return tuple(found)


def _named(typed: str, access: Access) -> Data:
    if not access.policy.reads_paths:
        raise InspectorError("This public server reads no paths and no Hub datasets. Upload the file.")
    text = os.path.expanduser(typed.strip().strip("\"'"))  # noqa: PTH111 (these never raise)
    path = Path(text)
    if os.path.isdir(text):  # noqa: PTH112
        saved = _saved_shards(path)
        data = files_as_data(path.resolve().name, saved or _in_folder(path))
        return replace(data, folder=None if saved or data.token_files else path.absolute(), is_folder=True)
    if os.path.isfile(text):  # noqa: PTH113
        return files_as_data(path.name, [path])
    if os.path.isfile(f"{text}.idx"):  # noqa: PTH113 (Megatron names its data without the suffix)
        return files_as_data(path.name, [Path(f"{text}.idx")])
    if os.path.exists(text):  # noqa: PTH110
        raise InspectorError(f"{text} is neither a file nor a folder. Save its content to a file first.")
    matches = [Path(match) for match in glob.glob(text, recursive=True)]  # noqa: PTH207
    if files := [*filter(Path.is_file, matches)]:
        return open_files(files)
    named = _HUB_ID.fullmatch(text)
    if named and data_suffix(path) not in (*SUFFIXES, *token_arrays.SUFFIXES) and not path.parent.is_dir():
        return Data(named[1], rows=_Restarting(partial(_from_hub, named[1], named[2], named[3] or "train", access)))
    raise InspectorError(f"There is no file or folder {shorten(text, 200)}, and it is not a Hub dataset id.")


def _saved_shards(folder: Path) -> list[Path]:
    """Of a folder from `save_to_disk`."""
    if (folder / "dataset_dict.json").is_file():
        splits = [path.name for path in sorted(folder.iterdir()) if path.is_dir()]
        if "train" not in splits and len(splits) != 1:
            raise InspectorError(f"{folder} holds the splits {listing(splits)}. Give the folder of one.")
        folder /= "train" if "train" in splits else splits[0]
    if (state := folder / "state.json").is_file():
        saved = parse_json(read_bytes(state), state.name)
        # `map` leaves cache files beside the shards.
        names = {file.get("filename") for file in saved.get("_data_files", [])} if isinstance(saved, dict) else set()
        return [path for path in folder.iterdir() if path.name in names]
    return []


def _in_folder(folder: Path) -> list[Path]:
    files = [
        path
        for path in folder.rglob("*")
        if path.name not in _NOT_DATA and path.is_file()
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
        if not any(part.startswith("__") for part in path.relative_to(folder).parts[:-1])
    ]
    for suffixes in (SUFFIXES, token_arrays.SUFFIXES):
        if shards := [path for path in files if data_suffix(path) in suffixes]:
            return shards
    raise InspectorError(
        f"{folder} holds no data file. The inspector looks for {listing([*SUFFIXES, '.bin', '.npy'])}."
    )


def _natural_order(path: Path) -> list[Any]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split("([0-9]+)", path.as_posix()))]


def _from_hub(repo: str, config: str | None, split: str, access: Access) -> Iterator[Any]:
    try:
        import datasets  # type: ignore[import-untyped]
    except ImportError as error:
        raise InspectorError(
            f"There is no file {repo}. To read it as a Hub dataset, run: pip install datasets"
        ) from error
    try:
        yield from datasets.load_dataset(repo, config, split=split, streaming=True, token=access.hub_credentials)
    except Exception as error:  # The library and its HTTP client have no root in common.
        reason = shorten(" ".join(str(error).split()), 300).rstrip(".")
        advice = "Name a split as OWNER/NAME:SPLIT, and a subset as OWNER/NAME:SUBSET:SPLIT."
        raise InspectorError(f"{repo} is not a file here, and the Hub does not give it: {reason}. {advice}") from error


@dataclass(frozen=True)
class _Restarting:
    """A stream that can be read again, to open one of its rows."""

    start: Callable[[], Iterator[Any]]

    def __iter__(self) -> Iterator[Any]:
        return self.start()


class _Frame:
    """A pandas table's rows. Iterating the table itself would give its column names."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def __len__(self) -> int:
        return len(self._frame)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for start in range(0, len(self), 1024):
            part = self._frame.iloc[start : start + 1024].astype(object)
            yield from part.where(part.notna(), None).to_dict("records")
