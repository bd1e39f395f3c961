import pytest

from tests.routines.office import ARCHIVE, REMIND, Office


@pytest.fixture
def office():
    return Office()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "routines").mkdir()
    (tmp_path / "routines" / "archive.py").write_text(ARCHIVE, encoding="utf-8")
    (tmp_path / "routines" / "remind.py").write_text(REMIND, encoding="utf-8")
    return tmp_path / "routines"
