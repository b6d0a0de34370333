"""Stops a run that would hand its work or its files to other machines, where the probe is not."""

from __future__ import annotations

import os
from functools import partial
from typing import Any, NoReturn

from inspector.probe.state import RunState

_SUBMITTERS = {
    "ray.util.client:_ClientContext.connect": "Ray",
    "ray.dashboard.modules.job.sdk:JobSubmissionClient.__init__": "Ray",
    "sagemaker.estimator:EstimatorBase.fit": "SageMaker",
    "sagemaker.train.model_trainer:ModelTrainer.train": "SageMaker",
    "huggingface_hub.hf_api:HfApi.run_job": "Hugging Face Jobs",
    "clearml:Task.execute_remotely": "ClearML",
}


def refuse_clusters(run: RunState) -> None:
    def refuse(service: str, *_: Any, **__: Any) -> NoReturn:
        run.refuse(
            f"The command was stopped before it reached a cluster ({service}), where it would train out of the "
            "inspector's sight. Have it train on this machine for this check. Or run it there under the file that "
            "`inspector probe` prints."
        )

    def start_own_cluster(original: Any, *args: Any, **kwargs: Any) -> Any:
        """Its workers descend from this process, and so have the probe."""
        (run.folder / "own-cluster").touch()
        return original(*args, **kwargs)

    def join(original: Any, address: str | None = None, *args: Any, **kwargs: Any) -> Any:
        if not (run.folder / "own-cluster").exists():
            if (address or os.environ.get("RAY_ADDRESS") or "local") != "local":
                refuse("Ray")
            address = "local"
        return original(address, *args, **kwargs)

    # Ray's native programs do not see the view.
    run.patches.set_variables({"RAY_TMPDIR": str(run.folder)})
    run.patches.guard("ray:init", join)
    run.patches.wrap("ray._private.services:start_gcs_server", start_own_cluster)
    for target, service in _SUBMITTERS.items():
        run.patches.wrap(target, partial(refuse, service))
