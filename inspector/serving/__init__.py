"""What a server would send to the model."""
