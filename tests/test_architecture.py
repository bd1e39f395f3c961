"""The architecture page sends its readers to files, so those must exist."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_every_path_that_the_page_names_exists():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    paths = set(re.findall(r"`([\w/]+(?:\.py|/))`", page)) - {"src/planrail/"}
    assert "runtime/tool_calls.py" in paths
    assert sorted(path for path in paths if not (ROOT / "src" / "planrail" / path).exists()) == []
