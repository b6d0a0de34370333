"""Keeps a measured run from changing anything outside its own processes."""

from __future__ import annotations

from inspector.probe.guards.trackers import silence_trackers
from inspector.probe.guards.weights import WeightGuard
from inspector.probe.state import RunState


def install_guards(run: RunState) -> None:
    WeightGuard(run)
    silence_trackers(run)
