"""What only the tests share."""

from pathlib import Path

import pytest

from pixmetrics.corpus import pool

SHARED = Path(__file__).parents[2] / "shared"


def pytest_configure(config):
    config.addinivalue_line("markers", "isolated: resumable jobs start helper processes, as they do for users")
    config.addinivalue_line("filterwarnings", "ignore::pixmetrics.PixmetricsWarning")  # most test images are tiny


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Where the shared folder is, the agreement with MATLAB must be checked, at least on the CPU."""
    report = yield
    if report.skipped and "authors_matlab" in item.name and SHARED.exists() and not item.get_closest_marker("cuda"):
        report.outcome, report.longrepr = "failed", f"{SHARED} is here, but this was skipped: {report.longrepr[2]}"
    return report


def pytest_terminal_summary(terminalreporter):
    if not SHARED.exists():
        terminalreporter.line(f"The agreement with MATLAB was NOT checked, since {SHARED} is absent.", yellow=True)


@pytest.fixture(autouse=True)
def jobs_on_threads(request, monkeypatch):
    """A helper takes a second to start, and does not see what a test has patched. Commands still use helpers."""
    if not request.node.get_closest_marker("isolated"):
        monkeypatch.setattr(pool.Pool, "warm", lambda self: None)
        monkeypatch.setattr(pool, "_pickled", lambda *_: None)
