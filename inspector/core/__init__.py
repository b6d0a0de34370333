"""Plain types and small helpers. They import nothing else of ours."""
