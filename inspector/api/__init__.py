"""The functions of the Python API, and what they return."""
