"""The `gingham` command."""
