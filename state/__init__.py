"""Turns models into keyed records and back, and keeps those records in RocksDB."""
