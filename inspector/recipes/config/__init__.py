"""What the readers of trainers' configs share."""
