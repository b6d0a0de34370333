"""What `datasets.load_dataset`, with which trainers read files, makes of a row. The inspector reads rows as written."""
