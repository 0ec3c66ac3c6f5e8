"""The ratings pipeline."""
