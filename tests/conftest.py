"""Set-up for every test: no telemetry, a private cache, and seeded property tests."""

import os
from pathlib import Path

import pytest
from hypothesis import settings
from support import REFERENCE, write_shapes

import lookonce  # Its import switches off the dependencies' telemetry.

# Tests run side by side, and PyTorch's threads spin while they wait for each other.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["LOOKONCE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared():
    """Large reference files, kept beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "reference").is_dir():
        pytest.skip("needs the reference files in ../shared")
    return folder


@pytest.fixture(scope="session")
def small():
    """A small v3 network with seeded weights."""
    return lookonce.load(REFERENCE / "small" / "v3.weights", precision="fp32")


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """The data.yaml of a synthetic dataset. Tests must not change it."""
    return write_shapes(tmp_path_factory.mktemp("shapes"))
