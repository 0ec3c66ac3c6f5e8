"""Co-clustering of count matrices that arrive a slice at a time."""
