"""The counts pipeline."""
