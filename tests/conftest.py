import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("quick")

NO_SHARED = "../shared is absent"


@pytest.fixture(autouse=True)
def private_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("PLANRAIL_JOURNAL", str(tmp_path / "journal.db"))
    monkeypatch.delenv("PLANRAIL_MODEL", raising=False)


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip(NO_SHARED)
    return folder


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Among several workers a file stays whole, for its fixtures, and only one worker runs real models."""
    if hasattr(config, "workerinput"):
        with_a_model = {item.path for item in items if item.get_closest_marker("real_model")}
        for item in items:
            group = "model" if item.path in with_a_model else item.nodeid.partition("::")[0]
            item.add_marker(pytest.mark.xdist_group(group))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _refuse_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _refuse_skip((yield))


def _refuse_skip(report):
    """CI installs every outside program, so a skip there hides a broken set-up."""
    if os.environ.get("PLANRAIL_NO_SKIPS") and report.skipped and "../shared" not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"Skipped although PLANRAIL_NO_SKIPS is set: {report.longrepr}"
    return report
