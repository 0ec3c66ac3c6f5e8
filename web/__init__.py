"""The HTTP API, the dashboard, metrics and alerts."""
