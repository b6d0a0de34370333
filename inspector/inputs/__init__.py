"""What users bring → typed examples."""
