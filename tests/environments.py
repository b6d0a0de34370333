"""The environments that hold real trainers, by name: `new`, `old`, `llama-factory` and `unsloth`."""

import os
from functools import cache

from scripts.trainer_environments import built

_QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "TOKENIZERS_PARALLELISM": "false", "OMP_NUM_THREADS": "1"}


@cache
def bin_folder(name):
    """Builds the environment if `scripts/test.sh` has not."""
    return built(name)


def variables(name):
    """What to add to the environment of a command, so that `python` and the trainers' commands are this one's."""
    return {"PATH": f"{bin_folder(name)}{os.pathsep}{os.environ['PATH']}", **_QUIET}
