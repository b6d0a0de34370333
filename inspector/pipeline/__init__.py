"""Loads a lane, builds its batch, judges it, and checks fixes."""
