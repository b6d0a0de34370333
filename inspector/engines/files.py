"""The `files` loader: hands the vocabulary file to its own library."""

from dataclasses import replace
from importlib import import_module

from inspector.core.case import Overrides
from inspector.core.engine import Engine
from inspector.core.errors import LoadError
from inspector.engines.configure import with_declared, with_facts
from inspector.engines.declared import Declared, read_declared
from inspector.engines.formats import GGUF, SAVED_RUN, find_vocabulary
from inspector.engines.sources import Files


def load_files(source: Files, overrides: Overrides) -> Engine:
    path, file_format = find_vocabulary(source.path, source.name)
    if file_format is SAVED_RUN:
        from inspector.engines import saved_run

        return saved_run.read(path, lambda unpacked: load_files(unpacked, overrides))
    # A GGUF holds its own configuration, and what runs it reads no other.
    declared = Declared() if file_format is GGUF else read_declared(source.folder)
    engine: Engine = import_module(f"{__package__}.{file_format.module}").read(path, declared, overrides)
    if engine.codec.size <= len(engine.added):
        raise LoadError(f"The vocabulary in {path.name} is empty, so it would encode every text to nothing.")
    engine = with_declared(engine, declared)
    if "auto_map" in declared.config:
        engine = engine.noting(
            "The repo's own tokenizer code was not run; tokens that only that code adds are missing."
        )
    return with_facts(replace(engine, file_name=path.name), declared)
