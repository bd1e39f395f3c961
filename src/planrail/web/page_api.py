"""The routes that only the page uses. Their form may change with any release."""

import asyncio
import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from planrail import _keys
from planrail._json import as_text, dumps, to_data
from planrail.errors import RunNotFound
from planrail.events import RunEnded, RunStarted
from planrail.journal import RunSummary
from planrail.journal.sources import Place, evidence_in, places_of
from planrail.results import Source
from planrail.serving.callers import user_of
from planrail.serving.responses import event_stream, json_response
from planrail.web.api import board_changes
from planrail.web.board import Board
from planrail.web.protocol import (
    StrictBody,
    read_body,
    run_filters,
    run_id_of,
    whole_number,
)
from planrail.web.runner import PageRunner

_RUNS_PER_READ = 200
_CONTEXT_CHARS = 600


class _Traced(StrictBody):
    source: Source
    call: str | None = None
    """The key of the call whose argument it is, if that has started."""
    args: dict[str, Any] | None = None
    """Those of its call. Without them it is a figure of the answer."""


class PageApi:
    def __init__(self, runner: PageRunner) -> None:
        self._runner = runner
        self._journal = runner.agent.journal

    def routes(self) -> list[Route]:
        return [
            Route("/conversations", self._conversations),
            Route("/runs/{id}/turn", self._turn),
            Route("/runs/{id}/board", self._board),
            Route("/runs/{id}/places", self._places, methods=["POST"]),
        ]

    async def _conversations(self, request: Request) -> Response:
        """Each conversation once, as its newest turn that passes the filters."""
        limit = whole_number("limit", request.query_params.get("limit"), 50)
        filters = run_filters(request)
        newest: dict[tuple[str | None, str], RunSummary] = {}
        before = None
        while len(newest) <= limit:
            runs = await self._journal.runs(limit=_RUNS_PER_READ, before=before, **filters)
            for run in runs:
                newest.setdefault((run.session, "" if run.session else run.id), run)
            if len(runs) < _RUNS_PER_READ:
                break
            before = runs[-1].id
        shown = list(newest.values())[:limit]
        sessions = await self._journal._sessions([run.session for run in shown if run.session])
        rows = []
        for run in shown:
            title, turns = sessions.get(run.session or "", (run.task, 1))
            rows.append(to_data(run) | {"title": title, "turns": turns})
        return json_response({"conversations": rows, "more": len(newest) > limit})

    async def _turn(self, request: Request) -> Response:
        summary = await self._journal.summary(run_id_of(request))
        board = Board(self._runner.of)
        for event in await self._journal.events(summary.id, user=user_of(request)):
            board.apply(event)
        return json_response(board.parts(self._runner.status(summary, board.view), self._runner.live.of(summary.id)))

    async def _board(self, request: Request) -> Response:
        return event_stream(board_changes(self._runner, run_id_of(request), user_of(request)))

    async def _places(self, request: Request) -> Response:
        """Everywhere that a value stands, in this run and the turns that it remembers."""
        body = await read_body(request, _Traced)
        events = await self._journal.events(run_id_of(request), user=user_of(request))
        started = events[0]
        assert isinstance(started, RunStarted)
        # An argument cannot come from what was learned after its call began.
        own = events[: next((at for at, event in enumerate(events) if event.key == body.call), len(events))]
        evidence = list(evidence_in(own))
        for run_id in reversed(await self._journal._turns_before(started.run_id, started.earlier)):
            with suppress(RunNotFound):
                evidence += evidence_in(await self._journal.events(run_id, user=started.user), f"{run_id}/")
        if body.args is None:
            outputs = [event.output for event in events if isinstance(event, RunEnded)]
            sentence = as_text(outputs[-1]) if outputs else ""
            span = body.source.span
        else:
            sentence = dumps(body.args)
            written = as_text(body.source.value)
            span = (start := max(sentence.find(written), 0), start + len(written))
        places = await asyncio.to_thread(places_of, body.source, evidence, sentence, span)
        return json_response({"places": [_place_row(place, started.earlier) for place in places]})


def _place_row(place: Place, earlier: tuple[str, ...]) -> dict[str, Any]:
    evidence = place.evidence
    place = _within_its_record(place)
    run_id = next((run_id for run_id in earlier if _keys.is_inside(evidence.key, run_id)), None)
    text = place.text
    (start, end) = place.span or (0, 0)
    first = max(start - _CONTEXT_CHARS, 0)
    last = end + _CONTEXT_CHARS
    return {
        "origin": evidence.origin,
        "run": run_id,
        "key": evidence.key.removeprefix(f"{run_id}/") if run_id else evidence.key,
        "tool": evidence.tool,
        "args": evidence.args,
        "path": place.path,
        "excerpt": ["…" * (first > 0) + text[first:start], text[start:end], text[end:last] + "…" * (last < len(text))],
    }


def _within_its_record(place: Place) -> Place:
    """The place, widened to its whole record, since a bare number says little."""
    if not isinstance(place.record, dict) or place.span is None:
        return place
    text = json.dumps(place.record, ensure_ascii=False, indent=2)
    field = text.find(f"\n  {dumps(place.path.rpartition('.')[2])}: ")
    written = place.text[slice(*place.span)]
    start = text.find(written, text.find(": ", field) if field >= 0 else 0)
    return replace(place, text=text, span=(start, start + len(written))) if start >= 0 else place
