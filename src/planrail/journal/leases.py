"""Who drives a run. On one machine a dead owner is seen at once; elsewhere its lease has to run out."""

import logging
import os
import socket
import sys
import threading
import time
from functools import cache, partial
from pathlib import Path
from typing import Protocol

from planrail.errors import JournalError
from planrail.journal.database import Database, Mode, Sql

LEASE_SECONDS = 30.0
POLL_SECONDS = 0.4

_log = logging.getLogger("planrail.journal")


def this_process() -> str:
    return _name_of(os.getpid())


def describe(owner: str) -> str:
    pid, _, host, _ = owner.split("|", 3)
    return f"process {pid} on {host}"


def is_known_dead(owner: str) -> bool:
    pid, birth, host, space = owner.split("|", 3)
    return (host, space) == _machine() and _birth(int(pid)) not in (birth, "")


@cache
def _name_of(pid: int) -> str:
    return "|".join([str(pid), _birth(pid) or "", *_machine()])


@cache
def _machine() -> tuple[str, str]:
    """The host, and what tells apart containers that share its name but not its process ids."""
    try:
        space = Path("/proc/sys/kernel/random/boot_id").read_text().strip() + os.readlink("/proc/self/ns/pid")
    except OSError:
        space = ""
    return socket.gethostname(), space


def _birth(pid: int) -> str | None:
    """When a process started, since ids are reused. `None` if it is gone, and empty if we cannot tell."""
    if sys.platform == "win32":  # Signal 0 would interrupt the process there.
        return ""
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return None
    except PermissionError:
        pass
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return ""
    return None if state in (b"Z", b"X") else fields[18].decode()


class Claim(Protocol):
    run_id: str
    epoch: int

    @property
    def is_abandoned(self) -> bool: ...
    def notice_cancel(self) -> None: ...
    def notice_loss(self) -> None: ...
    def notice_length(self, last_seq: int) -> None: ...


class Heartbeat:
    """Renews the leases of this process's runs, and tells them of a cancel, a steer or a takeover.

    It is a thread, so that a tool that blocks the event loop does not cost its run the lease.
    """

    def __init__(self, database: Database) -> None:
        self.owner = this_process()
        self._database = database
        self._claims: set[Claim] = set()
        self._lock = threading.Lock()
        self._beating = False

    @property
    def write_mode(self) -> Mode:
        """Share commits only if this process drives several runs. A lone run would wait for nothing."""
        return "shared" if len(self._claims) > 1 else "write"

    def add(self, claim: Claim) -> None:
        with self._lock:
            self._claims.add(claim)
            if not self._beating:
                self._beating = True
                threading.Thread(target=self._beat, name="planrail-heartbeat", daemon=True).start()

    def discard(self, claim: Claim) -> None:
        with self._lock:
            self._claims.discard(claim)

    def _beat(self) -> None:
        renewed = time.monotonic()
        while True:
            time.sleep(POLL_SECONDS)
            with self._lock:
                self._claims = {claim for claim in self._claims if not claim.is_abandoned}
                claims = list(self._claims)
                if not claims:
                    self._beating = False
                    return
            try:
                self._bring_news(claims)
                if time.monotonic() - renewed > LEASE_SECONDS / 6:
                    self._database.transact_blocking(partial(self._renew, claims), "write")
                    renewed = time.monotonic()
            except JournalError as error:  # Each run meets the same fault at its next append, and reports it.
                _log.debug("A heartbeat failed: %s", error)

    def _bring_news(self, claims: list[Claim]) -> None:
        query = "SELECT id, epoch, cancelling, last_seq FROM planrail_runs WHERE owner = ?"
        rows = self._database.transact_blocking(lambda sql: sql(query, self.owner), "read")
        held = {(run_id, epoch): news for run_id, epoch, *news in rows}
        for claim in claims:
            if (claim.run_id, claim.epoch) not in held:
                claim.notice_loss()
                continue
            cancelling, last_seq = held[claim.run_id, claim.epoch]
            claim.notice_length(last_seq)
            if cancelling:
                claim.notice_cancel()

    def _renew(self, claims: list[Claim], sql: Sql) -> None:
        for start in range(0, len(claims), 500):
            ids = [claim.run_id for claim in claims[start : start + 500]]
            marks = ",".join("?" * len(ids))
            sql(
                f"UPDATE planrail_runs SET lease = {{now}} + ? WHERE owner = ? AND id IN ({marks})",
                LEASE_SECONDS,
                self.owner,
                *ids,
            )
