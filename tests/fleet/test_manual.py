"""The examples of docs/fleet.md, as they are written but for the servers' addresses."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from benchmarks.fleet_rig.services import free_port
from tests.journal.runs import PATIENCE
from tests.manual import ROOT, blocks
from tests.mcp.rig import eventually

SERVERS, AGENT, COMMANDS, CLIENT = blocks("fleet.md")


@pytest.fixture
def the_pages_servers(monkeypatch):
    """Runs the block that starts them, after its first line, which installs what CI has installed."""
    port = free_port()
    monkeypatch.delenv("PLANRAIL_JOURNAL")
    monkeypatch.setenv("PGPORT", str(free_port()))
    monkeypatch.setenv("TEMPORAL_ADDRESS", f"127.0.0.1:{port}")
    monkeypatch.setenv("TEMPORAL_VERSION_CHECK_DISABLED", "1")
    own_addresses = {"start-dev": f"start-dev --headless --port {port}", "pg_ctl": "pg_ctl -o '-k \"\"'"}
    install, _, script = SERVERS.replacing(own_addresses).text.partition("\n")
    assert install[install.index(" -c ") :] + "\n" in (ROOT / ".ci" / "run").read_text()

    with tempfile.TemporaryDirectory() as folder:
        user = "nobody" if os.geteuid() == 0 else None
        if user:
            shutil.chown(folder, user)
        Path(folder, "services").symlink_to(Path(shutil.which("temporal")).parents[1])
        options = {"cwd": folder, "user": user, "env": {**os.environ, "HOME": folder}}
        log = Path(folder, "log")
        with log.open("w") as output:
            command = ["sh", "-ec", f'{script}echo "$PLANRAIL_JOURNAL" > journal']
            shell = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True, **options)
        try:
            assert shell.wait(PATIENCE) == 0, [each.read_text() for each in Path(folder).glob("*log")]
            eventually(lambda: f":{port}\n" in log.read_text())
            monkeypatch.setenv("PLANRAIL_JOURNAL", Path(folder, "journal").read_text().strip())
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
            if pid_file := next(Path(folder).glob("*/postmaster.pid"), None):
                os.kill(int(pid_file.read_text().split()[0]), signal.SIGQUIT)
                eventually(lambda: not pid_file.exists())


def printed_by(*words):
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_examples_of_the_page_run(the_pages_servers, monkeypatch):
    monkeypatch.delenv("PLANRAIL_QUEUE")  # The page leaves the queue to the agent's name.
    work, submit = COMMANDS.commands()
    AGENT.save()
    Path("client.py").write_text(CLIENT.text)
    with subprocess.Popen([sys.executable, "-m", *work]) as worker:
        try:
            assert printed_by("-m", *submit).endswith("Ordered.\n")
            assert printed_by("client.py") == "Ordered.\n"
        finally:
            worker.kill()
