"""The entry point of a Hugging Face Space."""

import importlib
import os

from inspector.web import launch

if __name__ == "__main__":
    if os.environ.get("SPACES_ZERO_GPU"):
        # That hardware starts no app without a function for the GPU. This one is never called.
        importlib.import_module("spaces").GPU(lambda: None)
    launch()
