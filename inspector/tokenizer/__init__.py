"""A tokenizer by itself, with no example: its summary, its vocabulary, a check of it, and a diff of two."""
