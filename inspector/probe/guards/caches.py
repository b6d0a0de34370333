"""Tells a library that fills its own cache, which is left to happen, from any other write."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator

# By the shape of the path and not by its folder, since `cache_dir` may be a folder with the user's own files.
_CACHE_PATHS = {
    "importlib": r"/__pycache__(/|$)",
    "huggingface_hub": (
        r"/(models|datasets|spaces|kernels)--|/\.locks(/|$)|/blobs($|/[0-9a-f]{2}(/|$)|/\.hugging)"
        r"|(?<!/\.cache/huggingface)/CACHEDIR\.TAG$|/huggingface/(assets/|xet/|\.agent|\.check)"
    ),
    "datasets": r"/\d+\.\d+\.\d+/[0-9a-f]{16}|/downloads/(extracted/)?[0-9a-f]{64}|/cache-[0-9a-f]{16}\w*\.arrow$",
    "transformers.dynamic_module_utils": r"/modules/(__init__\.py$|transformers_modules)",
    "torch.hub": r"/hub/",
    "torch.utils.cpp_extension": "",
    "triton": "",
    "flashinfer.jit": "",
    "vllm": r"/\.cache/vllm/",
    "modelscope": r"/modelscope/",
    "kagglehub": r"/kagglehub/",
    "tiktoken.load": r"/[0-9a-f]{40}",
    "matplotlib.font_manager": r"/fontlist-",
    "unsloth_zoo": r"/unsloth_compiled_cache",
}


def running_modules() -> Iterator[str]:
    """Those with a call under way in this thread, and their packages."""
    frame = sys._getframe()
    while frame.f_back is not None:
        frame = frame.f_back
        name = str(frame.f_globals.get("__name__")).replace("_frozen_importlib", "importlib.")
        while name:
            yield name
            name = name.rpartition(".")[0]


class Caches:
    def __init__(self, is_real: Callable[[str], object]) -> None:
        self._paths, self._is_real = dict(_CACHE_PATHS), is_real

    def is_being_filled(self, path: str) -> bool:
        # What is cached beside a module or a dataset that is itself held back is held back with it.
        if (beside := re.match(r"(.*)/(__pycache__|cache-\w+\.arrow$)", path)) and not self._is_real(beside[1]):
            return False
        libraries = self._paths.keys() & running_modules()
        return any(re.search(self._paths[library], path.replace(os.sep, "/")) for library in libraries)

    def hold_back_datasets(self) -> None:
        self._paths.pop("datasets", None)
