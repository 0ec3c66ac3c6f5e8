"""The mathematics, on arrays of integer indices. No I/O, no clock, no Kafka."""
