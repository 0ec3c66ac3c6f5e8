import os

from hypothesis import HealthCheck, settings

# As the `gingham` command does: results then match bit for bit, and small products run faster.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
