"""Nothing is sent to an experiment tracker, or pushed to the Hub."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from inspector.probe.state import RunState

_TRACKERS_OFF = {
    "WANDB_MODE": "disabled",
    "SWANLAB_MODE": "disabled",
    "COMET_START_ONLINE": "0",
    "COMET_MODE": "DISABLED",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "DISABLE_MLFLOW_INTEGRATION": "TRUE",
}


def silence_trackers(run: RunState) -> None:
    patches = run.patches
    patches.set_variables({**_TRACKERS_OFF, "MLFLOW_TRACKING_URI": f"sqlite:///{run.folder / 'mlflow.db'}"})
    patches.wrap("wandb:init", lambda init, *args, **kwargs: init(*args, **{**kwargs, "mode": "disabled"}))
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
