"""A training command → the probe's records → batches."""

from inspector.engines.sources import ABSENT_PREFIX

OWN_TOKENIZER = f"{ABSENT_PREFIX}the run's tokenizer"
"""Stands for it in a lane that is made before the run."""
NO_TOKENIZER = f"{ABSENT_PREFIX}a tokenizer that the probe did not find"
