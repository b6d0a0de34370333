"""Nothing is sent to an experiment tracker, or pushed to the Hub."""

from __future__ import annotations

import inspect
from functools import partial
from types import SimpleNamespace
from typing import Any

from inspector.probe.state import RunState

_TRACKERS_OFF = {
    "WANDB_MODE": "disabled",
    "WANDB_ERROR_REPORTING": "false",
    "SWANLAB_MODE": "disabled",
    "COMET_AUTO_LOG_DISABLE": "1",
    "COMET_ERROR_TRACKING_ENABLE": "0",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "DISABLE_MLFLOW_INTEGRATION": "TRUE",
    "MLFLOW_DISABLE_TELEMETRY": "true",
}
_TRACKIO_DESTINATIONS = ("space_id", "server_url", "dataset_id", "bucket_id", "webhook_url")
# An argument wins over a variable.
_FORCED_ARGUMENTS: dict[str, dict[str, Any]] = {
    "wandb:init": {"mode": "disabled"},
    "swanlab:init": {"mode": "disabled"},
    "comet_ml:start": {"online": False, "mode": "create", "experiment_key": None},
    "comet_ml:Experiment.__init__": {"disabled": True},
    "trackio:init": {**dict.fromkeys(_TRACKIO_DESTINATIONS), "resume": "never", "embed": False},
    "neptune:Run.__init__": {"mode": "debug"},
    "neptune_scale:Run.__init__": {"mode": "disabled"},
}


def silence_trackers(run: RunState) -> None:
    patches = run.patches
    patches.set_variables(_TRACKERS_OFF)
    for target, forced in _FORCED_ARGUMENTS.items():
        patches.wrap(target, partial(_with_arguments, forced))
    patches.skip("wandb:login", "swanlab:login", "comet_ml:login")
    patches.skip("clearml.utilities.check_updates:CheckPackageUpdates.check_new_package_available")
    # The code may set these variables by itself, so the places that read them are patched.
    patches.wrap("trackio.utils:resolve_space_id_and_server_url", lambda *_, **__: (None, None))
    patches.skip("trackio.run:send_webhook", "trackio:sync")
    store = f"sqlite:///{run.folder / 'mlflow.db'}"
    for name in ("get_tracking_uri", "_resolve_tracking_uri"):
        patches.wrap(f"mlflow.tracking._tracking_service.utils:{name}", lambda *_, **__: store)
    patches.skip("accelerate.accelerator:Accelerator.init_trackers", "accelerate.accelerator:Accelerator.log")
    patches.skip("transformers.trainer:Trainer.push_to_hub", "transformers.trainer:Trainer.init_hf_repo")
    patches.wrap("transformers.trainer:Trainer.train", _train_untracked)
    patches.skip(
        "transformers.utils.hub:PushToHubMixin.push_to_hub",
        "datasets.arrow_dataset:Dataset.push_to_hub",
        "datasets.dataset_dict:DatasetDict.push_to_hub",
    )
    for name in ("create_repo", "create_commit", "upload_file", "upload_folder", "upload_large_folder"):
        for target in (f"huggingface_hub.hf_api:HfApi.{name}", f"huggingface_hub.hf_api:{name}"):
            patches.wrap(target, _no_push)


def _with_arguments(forced: dict[str, Any], original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Those of them that this release takes."""
    parameters = inspect.signature(original).parameters
    takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values())
    positional = [name for name, it in parameters.items() if it.kind <= it.POSITIONAL_OR_KEYWORD][: len(args)]
    kwargs.update(
        {name: it for name, it in forced.items() if (takes_any or name in parameters) and name not in positional}
    )
    return original(*map(forced.get, positional, args), *args[len(positional) :], **kwargs)


def _train_untracked(original: Any, trainer: Any, *args: Any, **kwargs: Any) -> Any:
    handler, before = trainer.callback_handler, trainer.callback_handler.callbacks
    handler.callbacks = [
        callback
        for callback in before
        if not any(kind.__module__.startswith("transformers.integrations") for kind in type(callback).__mro__)
    ]
    try:
        return original(trainer, *args, **kwargs)
    finally:
        handler.callbacks = before


def _no_push(_: Any, *args: Any, **kwargs: Any) -> Any:
    name = kwargs.get("repo_id") or next((value for value in args if isinstance(value, str)), "")
    return SimpleNamespace(repo_id=name, url="", commit_url="", oid="", pr_url=None)
