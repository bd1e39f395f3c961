"""A run as it happens, on stderr: redrawn in place on a terminal, and line by line anywhere else."""

import io
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import TYPE_CHECKING, Self

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.live import Live
from rich.segment import Segment, SegmentLines
from rich.spinner import Spinner
from rich.text import Text

from planrail import events as ev
from planrail._phrases import Phrases
from planrail.cli.display.screen import draw, markdown, one_line, open_console, text
from planrail.cli.display.widgets import (
    RUNNING,
    Listings,
    call_line,
    marked,
    own_lines,
    program_listing,
    program_outcome,
    proposed_plan,
    question_parts,
    run_trees,
    single_call_scopes,
    step_line,
    todo_list,
)
from planrail.events import enclosing
from planrail.journal.view import RunView
from planrail.questions.kinds import PlanApproval, subject_of
from planrail.results import Question
from planrail.routines.direct import only_calls_a_routine

if TYPE_CHECKING:
    from planrail.cli.interjections import Interjections

_STREAMED_TAIL = 4000


class LiveDisplay:
    """`with LiveDisplay() as progress:`, and pass `progress.on_event` to the run."""

    def __init__(
        self, earlier: Iterable[ev.Event] = (), *, quiet: bool = False, typed: "Interjections | None" = None
    ) -> None:
        self._hidden_plans: set[str] = set()
        earlier = list(filter(self._is_shown, earlier))
        self.view = RunView.fold(earlier)
        self.console = open_console(sys.stderr)
        self._quiet = quiet
        self._typed = typed
        self._lock = threading.RLock()  # The picture is drawn from another thread.
        self._spinner = Spinner("dots", style="cyan")
        self._thinking: dict[str, str] = {}
        self._streamed: dict[str, str] = {}
        self._reasoning = ""
        self._own_lines = {each.source: own_lines(each) for each in earlier if isinstance(each, ev.ProgramStarted)}
        self._last_program = ""
        """The source that was shown last."""
        self._unshown: ev.PlanProposed | None = None
        self._held: list[RenderableType] | None = None
        self._printed = Printed(self.console)
        self._redirects = ExitStack()

    @property
    def say(self) -> Phrases:
        return Phrases.for_task(self.view.started.task)

    @property
    def listings(self) -> Listings:
        return self._own_lines | {self._last_program: ""}

    def __enter__(self) -> Self:
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        was_live = self.console.is_terminal and not self._quiet
        if was_live and not any(isinstance(subject_of(each), PlanApproval) for each in self.view.questions):
            draw(self.console, *run_trees(self.view, self.say))

    @contextmanager
    def asking(self, question: Question) -> Iterator[None]:
        """Show a question, and leave the terminal to its prompt."""
        self._stop()
        if question.kind == "plan":
            self._unshown = None
        draw(self.console, *question_parts(question, self.say, self.listings))
        self._held = []
        try:
            with redirect_stdout(sys.stderr):
                yield
        finally:
            held = self._held
            self._held = None
            draw(self.console, *held)
            self._start()

    def _is_shown(self, event: ev.Event) -> bool:
        """`--routine` runs a plan of one step. The routine's own calls are shown in its place."""
        if isinstance(event, ev.PlanProposed) and only_calls_a_routine(event.plan):
            self._hidden_plans.add(event.plan_id)
        return not (isinstance(event, ev.PlanProposed | ev.StepChanged) and event.plan_id in self._hidden_plans)

    def on_event(self, event: ev.Event) -> None:
        if not self._is_shown(event):
            return
        with self._lock:
            self.view.apply(event)
            if isinstance(event, ev.ProgramStarted):
                self._own_lines[event.source] = own_lines(event)
            lines = [] if self._quiet else self._take(event)
        if self._held is None:
            draw(self.console, *lines)
        else:  # Other branches go on during a question, and must not write over its prompt.
            self._held += lines

    def _start(self) -> None:
        # What a tool prints must reach neither the answer on stdout nor the middle of the picture.
        self._redirects.enter_context(redirect_stdout(self._printed))
        if self._typed:
            self._redirects.enter_context(self._typed.listening())
        if self.console.is_terminal and (self._typed or not self._quiet):
            self._redirects.enter_context(redirect_stderr(self._printed))
            live = Live(
                self,
                console=self.console,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
                refresh_per_second=8,
            )
            self._redirects.enter_context(live)

    def _stop(self) -> None:
        self._redirects.close()
        self._printed.write("\n")

    def _take(self, event: ev.Event) -> list[RenderableType]:
        """Note what the live picture needs, and return the lines that stay on the screen."""
        match event:
            case ev.ModelStarted():
                self._thinking[event.key] = event.purpose
            case ev.TextDelta(channel="reset"):
                self._streamed.pop(event.key, None)
            case ev.TextDelta(channel="reasoning"):
                self._reasoning = (self._reasoning + event.text)[-200:]
            case ev.TextDelta():
                self._streamed[event.key] = (self._streamed.get(event.key, "") + event.text)[-_STREAMED_TAIL:]
            case ev.ModelReplied():
                self._thinking.pop(event.key, None)
                self._reasoning = ""
                aside = self._streamed.pop(event.key, "").strip()
                if aside and event.reply.message.calls:
                    return [text(one_line(aside, 400), "dim")]
            case ev.SpeakerChanged() if event.cause != "start":
                return [
                    text(self.say("handed_over", agent=one_line(event.agent or self.say("first_agent"), 80)), "cyan")
                ]
            case ev.SpeakerChanged(agent=str(agent), previous=str()):
                return [text(self.say("goes_on", agent=one_line(agent, 80)), "cyan")]
            case ev.Steered() if not (self._typed and event.text in self._typed.sent):
                return [text(self.say("steer_said", text=one_line(event.text, 400)), "bold")]
            case ev.QuestionAnswered(withdrawn=True):
                return [text(self.say("steer_withdrew"), "dim")]
            case ev.Thought():
                return [text(f"{event.section}: {one_line(event.text, 400)}", "dim")]
            case ev.ProgramStarted():
                self._last_program = event.source
                own = self._own_lines[event.source]
                return [program_listing(own, self.say)] if own else []
            case ev.RoutineCalled():
                return [text(self.say("routine_called", name=event.name, sentence=one_line(event.sentence, 400)))]
            case ev.StrategyChosen(strategy="routine"):  # Its sentence follows, when it is called.
                return [text(self.say("strategy", strategy=event.strategy), "dim")]
            case ev.ProgramEnded():
                return [*program_outcome(event, self.say)]
            case ev.StrategyChosen() if event.reason and not self.view.subtasks:
                return [text(self.say("strategy", strategy=f"{event.strategy} ({one_line(event.reason, 200)})"), "dim")]
            case ev.ToolFinished() if not enclosing(event.key, self._scopes_shown_elsewhere()):
                return [call_line(self.view.calls[event.key], self.say)]
            case _ if not self.console.is_terminal:
                return self._plain_lines(event)
        return []

    def _plain_lines(self, event: ev.Event) -> list[RenderableType]:
        lines: list[RenderableType] = []
        match event:
            case ev.PlanProposed():
                self._unshown = event  # Held back, because a question about it would show it again.
            case ev.StepChanged():
                if plan := self._unshown:
                    lines.append(proposed_plan(plan.plan, plan.diff, self.say, plan.reason))
                    self._unshown = None
                if event.state not in ("waiting", "running"):
                    step = self.view.plans[event.plan_id].steps[event.step].step
                    lines.append(step_line({"id": event.step, **step}, event.state, event.detail, self.say))
            case ev.SubtaskChanged() if event.state != "waiting":
                lines.append(marked(event.state, text(one_line(event.task, 200))))
            case ev.TodosChanged():
                lines.append(todo_list(event.items, self.say))
        return lines

    def _scopes_shown_elsewhere(self) -> set[str]:
        if not self.console.is_terminal:
            return single_call_scopes(self.view)
        return {*self.view.subtasks, *(step.scope for plan in self.view.plans.values() for step in plan.steps.values())}

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if not self._quiet:
            yield from self._picture(console, options)
        if self._typed and self._typed.line:
            yield text(f"> {self._typed.line[-console.width // 2 :]}") + text(f"  ({self.say('steer_hint')})", "dim")

    def _picture(self, console: Console, options: ConsoleOptions) -> RenderResult:
        with self._lock:
            say = self.say
            scopes = self._scopes_shown_elsewhere()
            running = [call for call in self.view.calls.values() if call.state == "running"]
            calls = [call_line(call, say) for call in running if not enclosing(call.key, scopes)]
            work = Group(*run_trees(self.view, say), *calls, *self._printed.progress_bar())
            streamed = next(reversed(self._streamed.values()), "")
            purposes = self._thinking.values()
            activity = say("planning" if "plan" in purposes else "thinking" if purposes else "working")
            self._spinner.update(text=text(f"{activity} {one_line(self._reasoning, 200)[-40:]}", "dim"))
        # Anything taller than the screen could not be erased again.
        room = max(console.height - 4, 2)
        answer = console.render_lines(markdown(streamed), options, pad=False) if streamed else []
        steps = console.render_lines(work, options, pad=False)
        steps = _around_running(steps, max(room - len(answer), room // 2))
        yield SegmentLines([*steps, *answer[-max(room - len(steps), 1) :]], new_lines=True)
        yield self._spinner


def _around_running(lines: list[list[Segment]], height: int) -> list[list[Segment]]:
    """The part of a tall picture in which something is running."""
    running = [index for index, line in enumerate(lines) if any(part.text == RUNNING for part in line)]
    end = min(max((running[-1] if running else len(lines)) + 3, height), len(lines))
    return lines[max(end - height, 0) : end]


class Printed(io.TextIOBase):
    """Stands in for stdout and stderr during a run. A line that redraws itself is a progress bar."""

    encoding = "utf-8"

    def __init__(self, console: Console) -> None:
        self._console = console
        self._line = ""

    def write(self, written: str) -> int:
        *lines, rest = (self._line + written).replace("\r\n", "\n").split("\n")
        self._line = rest[max(rest.rfind("\r"), 0) :]
        kept = [Text.from_ansi(line).plain for line in lines if "\r" not in line]
        draw(self._console, *(text(line) for line in kept if line.strip()))
        return len(written)

    def progress_bar(self) -> list[Text]:
        bar = Text.from_ansi(self._line).plain.strip()
        return [text(bar, "dim")] if bar else []

    def isatty(self) -> bool:
        return self._console.is_terminal

    def fileno(self) -> int:
        return self._console.file.fileno()
