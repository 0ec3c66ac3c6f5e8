"""Files and data frames, read as events."""
