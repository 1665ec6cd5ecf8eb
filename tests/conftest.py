"""Set-up for every test: no telemetry, a private cache, and seeded property tests."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

import lookonce  # noqa: F401  Its import switches off the dependencies' telemetry.

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["LOOKONCE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def reference():
    """Darknet's own outputs and gradients for small networks."""
    return Path(__file__).parent / "reference"


@pytest.fixture(scope="session")
def shared():
    """Large reference files, kept beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "reference").is_dir():
        pytest.skip("needs the reference files in ../shared")
    return folder
