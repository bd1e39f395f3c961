"""One thread renews the leases of all the runs that this process drives, and brings them news."""

import logging
import threading
import time
from functools import partial
from typing import Protocol

from planrail.errors import JournalError
from planrail.journal import owners
from planrail.journal.database import Database, Mode, Sql

POLL_SECONDS = 0.4

_log = logging.getLogger("planrail.journal")


class Claim(Protocol):
    run_id: str
    epoch: int

    @property
    def is_abandoned(self) -> bool: ...
    def notice_cancel(self) -> None: ...
    def notice_loss(self) -> None: ...


class Heartbeat:
    """A thread, so that a tool that blocks the event loop does not cost its run the lease."""

    def __init__(self, database: Database) -> None:
        self.owner = owners.this_process()
        self._database = database
        self._claims: set[Claim] = set()
        self._lock = threading.Lock()
        self._beating = False

    @property
    def write_mode(self) -> Mode:
        """A run that is alone gains nothing by waiting for others to share its commits."""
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
                if time.monotonic() - renewed > owners.LEASE_SECONDS / 6:
                    self._database.transact_blocking(partial(self._renew, claims), "write")
                    renewed = time.monotonic()
            except JournalError as error:  # Each run meets the same fault at its next append, and reports it.
                _log.debug("A heartbeat failed: %s", error)

    def _bring_news(self, claims: list[Claim]) -> None:
        rows = self._database.transact_blocking(
            lambda sql: sql("SELECT id, epoch, cancelling FROM planrail_runs WHERE owner = ?", self.owner), "read"
        )
        held = {(run_id, epoch): cancelling for run_id, epoch, cancelling in rows}
        for claim in claims:
            if (claim.run_id, claim.epoch) not in held:
                claim.notice_loss()
            elif held[claim.run_id, claim.epoch]:
                claim.notice_cancel()

    def _renew(self, claims: list[Claim], sql: Sql) -> None:
        for start in range(0, len(claims), 500):
            ids = [claim.run_id for claim in claims[start : start + 500]]
            marks = ",".join("?" * len(ids))
            sql(
                f"UPDATE planrail_runs SET lease = {{now}} + ? WHERE owner = ? AND id IN ({marks})",
                owners.LEASE_SECONDS,
                self.owner,
                *ids,
            )
