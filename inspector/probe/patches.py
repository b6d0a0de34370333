"""Changes to libraries. Each is named by its target, and logged as applied or missed."""

from __future__ import annotations

import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from types import ModuleType
from typing import Any

DEBUG_VARIABLE = "INSPECTOR_DEBUG"


def _log_patch(outcome: str, target: str) -> None:
    if os.environ.get(DEBUG_VARIABLE):
        print(f"inspector probe [{os.getpid()}]: {outcome} {target}", file=sys.stderr)


class Patches:
    """Changes to libraries, each made just after the library is imported. All can be undone."""

    def __init__(self) -> None:
        self.undo = ExitStack()
        self.is_active = True
        self.on_missed_guard: Callable[[str], object] = lambda target: None
        self._waiting: dict[str, list[Callable[[Any], object]]] = {}
        self._wrappers: dict[int, Any] = {}
        self._audit_handlers: dict[str, Any] = {}
        sys.meta_path.insert(0, self)
        self.undo.callback(sys.meta_path.remove, self)
        self.undo.callback(setattr, self, "is_active", False)

    def after_import(self, name: str, patch: Callable[[Any], object]) -> None:
        if sys.modules.get(name) is not None:
            patch(sys.modules[name])
        else:
            self._waiting.setdefault(name, []).append(patch)

    def guard(self, target: str, around: Callable[..., Any]) -> None:
        """As `wrap`, for a patch without which the run could do harm."""
        self.wrap(target, around, lambda: self.on_missed_guard(target))

    def wrap(self, target: str, around: Callable[..., Any], if_missed: Callable[[], object] = lambda: None) -> None:
        """Calls `around(original, ...)` in place of `module:Class.function`, if this release has it."""
        module, _, path = target.partition(":")
        *owners, name = path.split(".")

        def patch(owner: Any) -> None:
            for step in owners:
                owner = getattr(owner, step, None)
            if (before := inspect.getattr_static(owner, name, None)) is None:
                _log_patch("missed", target)
                if_missed()
                return
            is_bound = isinstance(before, (classmethod, staticmethod))
            original = before.__func__ if is_bound else before
            # Code that imported the wrapper by name keeps it after the undoing, and must not keep the run with it.
            arounds = [around]
            self.undo.callback(arounds.clear)

            def call(*args: Any, **kwargs: Any) -> Any:
                return arounds[0](original, *args, **kwargs) if arounds else original(*args, **kwargs)

            is_native = inspect.ismodule(owner) and not inspect.isfunction(original)
            wrapper = _NativeWrapper(original, call) if is_native else functools.wraps(original)(call)
            self.replace(owner, name, type(before)(wrapper) if is_bound else wrapper)
            if inspect.ismodule(owner):
                self._wrappers[id(original)] = wrapper
            _log_patch("applied", target)

        self.after_import(module, patch)

    def replace(self, owner: Any, name: str, value: Any) -> None:
        if name in vars(owner):
            self.undo.callback(setattr, owner, name, vars(owner)[name])
        else:
            self.undo.callback(delattr, owner, name)
        setattr(owner, name, value)

    def spread(self) -> None:
        """Puts the wrappers wherever a module already holds their functions, as after `from os import remove`."""
        modules = [module for module in [*sys.modules.values()] if issubclass(type(module), ModuleType)]
        # Some releases of pathlib and glob keep such functions in classes.
        holders = [vars(sys.modules.get(name, sys)).values() for name in ("pathlib", "glob")]
        for owner in (*modules, *(it for values in holders for it in values if isinstance(it, type))):
            for name, value in [*vars(owner).items()]:
                is_static = type(value) is staticmethod
                wrapper = self._wrappers.get(id(value.__func__ if is_static else value))
                # Native code asks a class's own module for the class itself.
                if wrapper is not None and not isinstance(value, type):
                    self.replace(owner, name, staticmethod(wrapper) if is_static else wrapper)

    def on_audit(self, events: Iterable[str], handler: Callable[[str, tuple[Any, ...]], None]) -> None:
        """One hook serves all handlers, since each `id()` calls it. Python cannot remove it, so it is left idle."""
        handlers = self._audit_handlers
        if not handlers:
            sys.addaudithook(lambda event, args: handlers[event](event, args) if event in handlers else None)
            self.undo.callback(handlers.clear)
        handlers.update(dict.fromkeys(events, handler))

    def skip(self, *targets: str) -> None:
        for target in targets:
            self.wrap(target, lambda *_, **__: None)

    def set_variables(self, variables: Mapping[str, str]) -> None:
        for name, value in variables.items():
            if name in os.environ:
                self.undo.callback(os.environ.__setitem__, name, os.environ[name])
            else:
                self.undo.callback(os.environ.pop, name, None)
            os.environ[name] = value

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        """Libraries also call this to ask whether a package exists, so nothing happens until the module runs."""
        if name not in self._waiting:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec: Any = next(filter(None, specs), None)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _PatchingLoader(spec.loader, self._patch)
        return spec

    def _patch(self, name: str) -> None:
        for patch in self._waiting.pop(name, []) if self.is_active else []:
            patch(sys.modules[name])


class _NativeWrapper:
    """Stands for a built-in function or a class. Unlike a function, it does not become a method inside a class."""

    def __init__(self, original: Any, call: Callable[..., Any]) -> None:
        self.__wrapped__, self._call = original, call
        self.__module__, self.__doc__ = original.__module__, original.__doc__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> str:
        """By name, as the original: `datasets` keys its cache on the pickle of what a function refers to."""
        return str(self.__name__)

    def __instancecheck__(self, thing: Any) -> bool:
        return isinstance(thing, self.__wrapped__)

    def __subclasscheck__(self, kind: Any) -> bool:
        return issubclass(kind, self.__wrapped__)

    def __mro_entries__(self, _: Any) -> tuple[Any]:
        return (self.__wrapped__,)

    def __or__(self, other: Any) -> Any:
        return self.__wrapped__ | other

    __ror__ = __or__


class _PatchingLoader:
    def __init__(self, loader: Any, patch: Callable[[str], None]) -> None:
        self._loader, self._patch = loader, patch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__spec__.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        self._patch(module.__spec__.name)
