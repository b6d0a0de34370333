"""A training command → the probe's records → batches."""
