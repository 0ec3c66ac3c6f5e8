"""Programs that some tests need and `make test` does not install."""

import os
import shutil

import pytest


def program(*names):
    """The path of the first of these that is installed. Without one the test is skipped, except in CI."""
    if not (found := next(filter(None, map(shutil.which, names)), None)):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{names[0]} is not installed")
    return found
