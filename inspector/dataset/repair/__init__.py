"""Writes a dataset again, with each row's own checked fixes applied."""
