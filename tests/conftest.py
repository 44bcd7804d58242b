"""What only the tests share."""

import pytest

from pixmetrics.corpus import pool


def pytest_configure(config):
    config.addinivalue_line("markers", "isolated: resumable jobs start helper processes, as they do for users")
    config.addinivalue_line("filterwarnings", "ignore::pixmetrics.PixmetricsWarning")  # most test images are tiny


@pytest.fixture(autouse=True)
def jobs_on_threads(request, monkeypatch):
    """A helper takes a second to start, and does not see what a test has patched. Commands still use helpers."""
    if not request.node.get_closest_marker("isolated"):
        monkeypatch.setattr(pool.Pool, "warm", lambda self: None)
        monkeypatch.setattr(pool, "_pickled", lambda *_: None)
