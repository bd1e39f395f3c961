"""However the example's trip falls short, no seat stays reserved."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from tests.endpoint import Endpoint

TRIP = str(Path(__file__).parents[2] / "examples" / "trip.py")
RUN = ["run", "Book me a trip to Lisbon.", "--atomic", "--context", '{"card": "4242"}']


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Endpoint("Lisbon") as endpoint:
        monkeypatch.setenv("PLANRAIL_MODEL", "compatible:test")
        monkeypatch.setenv("PLANRAIL_BASE_URL", endpoint.url)
        monkeypatch.setenv("PLANRAIL_JOURNAL", str(tmp_path / "runs.db"))
        yield


def booked():
    with closing(sqlite3.connect("trip.db")) as connection:
        return [kind for (kind,) in connection.execute("SELECT kind FROM bookings")]


def python(*arguments, typed=""):
    return subprocess.run([sys.executable, *arguments], input=typed, capture_output=True, encoding="utf-8")


def planrail(*arguments):
    return python("-m", "planrail", *arguments, "--agent", TRIP)


@contextmanager
def asking_to_pay():
    with subprocess.Popen([sys.executable, TRIP], stdin=-1, stdout=-1, stderr=subprocess.DEVNULL) as process:
        try:
            assert b"charge_card" in os.read(process.stdout.fileno(), 1000) and booked() == ["seat", "room"]
            yield process
        finally:
            process.kill()


def test_a_paid_trip_stays_until_it_is_undone():
    assert planrail(*RUN, "--yes", "--id", "trip").returncode == 0
    waiting = planrail("undo", "trip")
    assert waiting.returncode == 3 and booked() == ["seat", "room", "payment"]

    undone = planrail("undo", "trip", "--yes")
    assert undone.returncode == 0 and 'reserve_seat(city="Lisbon")' in undone.stdout and booked() == []


def test_a_declined_card():
    printed = python(TRIP, "0002", typed="y\n").stdout
    assert "The card was declined." in printed and "Undone:" in printed and booked() == []


def test_a_limit():
    done = planrail(*RUN, "--max-tool-calls", "2")
    assert done.returncode == 1 and "tool_calls=2" in done.stdout and booked() == []


def test_a_cancel_while_it_waits():
    assert planrail(*RUN).returncode == 3 and booked() == ["seat", "room"]
    assert python("-m", "planrail", "cancel", "last").returncode == 0 and booked() == []


def test_a_cancel_from_another_process_while_it_runs():
    with asking_to_pay() as process:
        assert planrail("cancel", "last").returncode == 0
        assert b"Undone:" in process.stdout.read() and booked() == []


def test_a_kill_and_then_a_cancel():
    with asking_to_pay() as process:
        process.send_signal(signal.SIGKILL)
    assert planrail("cancel", "last").returncode == 0 and booked() == []


def test_a_kill_in_the_middle_of_the_rollback():
    killed = f"""
import os, runpy
def kill(event):
    if event.type == "write_undone":
        os.kill(os.getpid(), 9)
agent = runpy.run_path({TRIP!r})["agent"]
agent.run_sync("To Lisbon.", context={{"card": "0002"}}, atomic=True, ask=lambda question: True, on_event=kill)
"""
    assert python("-c", killed).returncode == -signal.SIGKILL and booked() == ["seat"]
    assert planrail("resume", "last").returncode == 1 and booked() == []
