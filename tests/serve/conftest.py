from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import Site


@pytest.fixture
def pool():
    with ThreadPoolExecutor(16) as threads:
        yield threads


@pytest.fixture
def site(tmp_path, pool):
    """It ends before the pool, whose threads may be waiting for it."""
    made = Site(tmp_path)
    yield made
    made.close()
