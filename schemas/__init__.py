"""What users write and read: events, outputs, settings, and their decoding."""
