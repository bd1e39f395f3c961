"""Writes a run as a plan that repeats what ran: its own plan, or else one step for each of its calls."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from datetime import datetime

from planrail import _keys
from planrail._json import as_text, dumps, map_strings, strings_in
from planrail._phrases import Phrases
from planrail._text import printable
from planrail.conversation import is_the_runtimes_own
from planrail.errors import UsageError
from planrail.events import Event, QuestionAsked, TodosChanged, ToolFinished, enclosing
from planrail.export.reading import FORMAT_VERSION
from planrail.export.templates import Templates
from planrail.export.yaml_dialect import write_yaml
from planrail.journal.undoing import before_undo
from planrail.journal.view import PlanView, RunView
from planrail.plans import ITEM, Plan, Step, referenced
from planrail.questions.kinds import CallApproval, PlanApproval, subject_of
from planrail.results import CallView


def export_plan(events: Iterable[Event]) -> str:
    """A run's plan, or else its calls, as a YAML file. Values from the user's words become named inputs.

    What a plan cannot capture is left to a person: an input that is `null`, or a step with `review`.
    Raises `UsageError` for an undo, and for a run with no plan and no call.
    """
    events = list(before_undo(events))
    view = RunView.fold(events)
    if view.started.undoes:
        raise UsageError(f"Run {view.id} is an undo, which no plan can repeat. Export the run {view.started.undoes}.")
    export = _Export(view, set(_housekeeping_calls(events)))
    plan = export.plan()
    if not plan.steps:
        raise UsageError(f"Run {view.id} has no plan and no call that succeeded, so there is nothing to export.")
    header = [f"Exported from run {view.id}.", "Run it with: planrail run --plan THIS_FILE --set NAME=VALUE"]
    if view.status == "running" and view.started.atomic:
        header.append("The run did not complete.")
    elif view.status != "completed":
        header.append(f"The run did not complete: its status was '{view.status}'.")
    if any(step.review for step in plan.steps):
        header.append("A step with 'review' asks a person each time, until you check it and delete that line.")
    body = write_yaml({"version": FORMAT_VERSION, **plan.to_dict()})
    return _comment([*header, *export.notes]) + body + ("" if plan.output is not None else export.suggested_output())


class _Export:
    """Builds the plan for one run, with notes on what it could not capture."""

    def __init__(self, view: RunView, housekeeping: Container[str]) -> None:
        self.notes: list[str] = []
        self._view = view
        self._say = Phrases.for_task(view.started.task)
        self._outermost = [call for key, call in view.calls.items() if not enclosing(_keys.parent(key), view.calls)]
        done = [call for call in self._outermost if call.state == "done"]
        # Those tools only read, so a write is the user's whatever else it does.
        self._calls = [call for call in done if call.effect != "read" or (call.reused or call.key) not in housekeeping]
        parameters = {as_text(value): name for call in reversed(self._calls) for name, value in call.args.items()}
        replies = [view.answers.get(name) for name, question in view.asked.items() if question.kind != "plan"]
        words = strings_in([reply for reply in replies if reply not in ("done", "retry", "skip")])
        request = "\n".join([view.started.task, *words])
        today = datetime.fromisoformat(view.started.now).date() if view.started.now else None
        self._templates = Templates(request, view.started.instructions, parameters, today)
        self._overruled = any(call.error == "refused" or self._was_edited(call) for call in view.calls.values()) or any(
            question.kind == "plan" and view.answers.get(name, True) is not True
            for name, question in view.asked.items()
        )
        """Whether the user changed or refused something, so that the request no longer says what ran."""

    def plan(self) -> Plan:
        started = self._view.started
        templates = self._templates
        planned = self._governing_plan()
        # A routine's program lies within its call, which a step can make again.
        has_programs = bool(self._calls) and any(not enclosing(key, self._view.calls) for key in self._view.programs)
        if planned:
            plan = self._from_plan(planned)
        elif has_programs:
            plan = self._from_request()
        else:
            plan = self._from_calls()
        goal = plan.goal if started.plan and plan.goal else templates.prose(started.task, results=False)
        if self._overruled:
            goal = ""
            plan = replace(plan, output=None)
        used = referenced([goal, plan.to_dict()])
        inputs = {**plan.inputs, **{name: value for name, value in templates.inputs.items() if name in used}}
        for name in inputs.keys() & templates.dated:
            self.notes.append(f"Set {name} for each run. It depends on the day, and was {as_text(inputs[name])}.")
            inputs[name] = None
        return replace(plan, goal=goal, inputs=inputs)

    def suggested_output(self) -> str:
        """The answer as a template. It stays a comment, because a "yes, in stock" would outlive the stock."""
        answer = self._view.result.output if self._view.result else None
        template = self._templates.prose(answer) if isinstance(answer, str) and len(answer) < 2000 else ""
        if self._overruled or not set(referenced(template)) - set(self._templates.inputs):
            return ""
        advice = (
            "The model words the answer. To run with no model, check that this holds for any input and uncomment it:"
        )
        return _comment([advice, write_yaml({"output": template})])

    def _was_edited(self, call: CallView) -> bool:
        """Whether the user edited the call at its approval, as opposed to supplying a missing value."""
        edited = (
            subject_of(self._view.asked[name])
            for name, answer in self._view.answers.items()
            if isinstance(answer, dict)
        )
        return call.proposed is not None and any(
            isinstance(each, CallApproval) and each.call.tool == call.tool for each in edited
        )

    def _reviewed(self, step: Step, reasons: list[str], *, is_read: bool) -> Step:
        """The step with `review`, if there is a reason for one."""
        rows = self._templates.rows
        self._templates.rows = []
        if rows and not is_read:
            reasons.append(self._say("review_row", reference=rows[0].strip("{}")))
        self.notes += [f"{row} takes a row by its position. Use for_each to take every row." for row in rows if is_read]
        days = self._templates.dates_of_that_run([step.args, step.description, step.expr, step.when, step.for_each])
        days += self._templates.calendar_numbers(step.args or {})
        if days and not self._view.started.plan:
            reasons.append(self._say("review_date", date=days[0]))
        return replace(step, review=" ".join(filter(None, [step.review, *reasons])) or None)

    def _follows_earlier_turns(self) -> bool:
        return bool(self._view.started.earlier or self._view.started.history)

    def _from_request(self) -> Plan:
        """For a run done by a program, a one-step plan that has a new program written.

        Its calls alone, without the loops and conditions that chose them, would be wrong for any other data.
        """
        self.notes.append("The run's work was done by a program, which a plan cannot hold. The model writes a new one.")
        self.notes.append(f"To keep the one that ran, as a routine: planrail learn {self._view.id}")
        for call in self._calls:  # What they took from the request becomes an input.
            self._templates.arguments(call.args, call.sources)
        task = self._templates.prose(self._view.started.task, results=False)
        is_unclear = self._overruled or self._follows_earlier_turns()
        step = Step(
            "work", strategy="program", description=task, review=self._say("review_request") if is_unclear else None
        )
        return Plan((step,), output="{{work}}")

    def _from_calls(self) -> Plan:
        templates = self._templates
        steps: list[Step] = []
        since_change: list[str] = []
        last_change: list[str] = []
        first = min((call.seq for call in self._view.calls.values()), default=0)
        for call in self._calls:
            if call.reused in templates.results:
                templates.results[call.key] = templates.results[call.reused]
                continue
            step = self._step_for(call, [step.id for step in steps])
            is_read = call.effect == "read"
            # Reads may overlap, but nothing moves across a call that may change the world.
            before = last_change if is_read else [*last_change, *since_change]
            after = dict.fromkeys(name for name in [*step.after, *before] if name not in step.uses)
            # A run shows what was done and not why, so any earlier result may have been its condition.
            was_decided = not is_read and (call.seq > first or self._follows_earlier_turns())
            reasons = [self._say("review_condition")] if was_decided else []
            steps.append(self._reviewed(replace(step, after=tuple(after)), reasons, is_read=is_read))
            templates.results[call.key] = (step.id, call.value)
            last_change, since_change = (last_change, [*since_change, step.id]) if is_read else ([step.id], [])
        return Plan(tuple(steps))

    def _step_for(self, call: CallView, earlier: list[str]) -> Step:
        name = self._templates.new_name(call.tool)
        args = self._templates.arguments(call.args, call.sources)
        if not (open_names := [parameter for parameter in call.args if parameter not in args]):
            return Step(name, tool=call.tool, args=args)
        self.notes.append(f"The model works out the arguments of {name}. Give it 'args' to run without.")
        description = f"Work out {', '.join(open_names)} from the request and the earlier results."
        given = f" The other arguments: {dumps(args)}" if args else ""
        return Step(name, tool=call.tool, description=description + given, after=tuple(earlier))

    def _governing_plan(self) -> PlanView | None:
        """The plan that did all the run's work, if there is one."""
        view = self._view
        calls = self._calls
        plans = [plan for plan in view.plans.values() if plan.versions]
        for plan in plans:
            if (
                "@" in view.started.strategy and not view.subtasks
            ):  # A read after the plan only served to correct the answer.
                calls = [call for call in calls if call.effect != "read" or call.seq < plan.versions[0].seq]
            scopes = (*(f"{step.scope}/" for step in plan.steps.values() if step.scope), f"{plan.id}/")
            nests_others = all(other is plan or other.id.startswith(scopes) for other in plans)
            if nests_others and all(call.key.startswith(scopes) for call in calls):
                return plan
        return None

    def _from_plan(self, planned: PlanView) -> Plan:
        plan = Plan.parse(planned.plan)
        templates = self._templates
        if self._view.started.plan and len(planned.versions) == 1 and not self._overruled:
            return plan
        # A replan may leave out what had finished; run afresh, those steps are needed again.
        current = {step.id for step in plan.steps}
        finished = [step.step for name, step in planned.steps.items() if name not in current and step.state == "done"]
        written = self._without_refused([*Plan.parse(finished).steps, *plan.steps], planned)
        names = {step.id for step in written}
        templates.taken |= names | set(plan.inputs)
        if any(step.for_each is not None for step in written):
            templates.taken.add(ITEM)
        reads = {call.tool for call in self._view.calls.values() if call.effect == "read"}
        steps = []
        for step in written:
            made = [call for call in self._calls_of(planned, step) if call.state == "done"]
            call = made[0] if len(made) == 1 and made[0].tool == step.tool and step.for_each is None else None
            is_read = step.tool in reads or not (step.tool or step.strategy)
            bound = self._bind(replace(step, after=tuple(name for name in step.after if name in names)), call)
            reasons = [] if is_read else self._reasons_to_review(planned, step, call)
            steps.append(self._reviewed(bound, reasons, is_read=is_read))
            if call:
                templates.results[call.key] = (step.id, call.value)
        steps = [replace(step, description=templates.prose(step.description, results=False)) for step in steps]
        output = map_strings(plan.output, lambda text: templates.prose(text, results=False))
        return Plan(tuple(steps), plan.goal, None if templates.dates_of_that_run(output) else output, plan.inputs)

    def _calls_of(self, planned: PlanView, step: Step) -> list[CallView]:
        scope = planned.steps[step.id].scope
        return [call for call in self._outermost if scope and _keys.is_inside(call.key, scope)]

    def _without_refused(self, steps: list[Step], planned: PlanView) -> list[Step]:
        """Leaves out the steps that the user refused, alone or with their plan, and those that need them."""
        view = self._view
        refused = (subject_of(question) for question in view.asked.values() if view.answers.get(question.id) is False)
        plans = (each for each in refused if isinstance(each, PlanApproval) and each.plan == planned.plan)
        rejected = {name for each in plans for name in each.writes}
        for step in steps:
            changes = [call for call in self._calls_of(planned, step) if call.effect != "read"]
            if any(call.error == "refused" for call in changes) and not any(call.state == "done" for call in changes):
                rejected.add(step.id)
        self.notes += [f"The step {name} is left out, because it was refused." for name in sorted(rejected)]
        while dependent := {step.id for step in steps if rejected.intersection(step.needs)} - rejected:
            rejected |= dependent
        return [step for step in steps if step.id not in rejected]

    def _reasons_to_review(self, planned: PlanView, step: Step, only_call: CallView | None) -> list[str]:
        """Why a planned step that may change something should not run unwatched."""
        progress = planned.steps[step.id]
        calls = self._calls_of(planned, step)
        if only_call is None and any(call.error == "refused" or self._was_edited(call) for call in calls):
            return [self._say("review_edited")]
        if self._view.started.plan:
            return []
        if progress.state != "done" and not (progress.state == "skipped" and self._view.status == "completed"):
            return [self._say("review_untried")]
        # A plan states its conditions, but not those that the model had weighed before it wrote the step.
        first_call = min((call.seq for call in self._view.calls.values()), default=0)
        blind = [version for version in planned.versions if not first_call or version.seq < first_call]
        foreseen = any(
            (each.tool, each.args, each.when, each.for_each) == (step.tool, step.args, step.when, step.for_each)
            for version in blind
            for each in Plan.parse(version.plan).steps
        )
        return [] if foreseen and not self._follows_earlier_turns() else [self._say("review_condition")]

    def _bind(self, step: Step, call: CallView | None) -> Step:
        """A planned step with inputs for the user's values, and with the arguments that ran."""
        templates = self._templates
        step = replace(
            step,
            expr=step.expr and templates.expression(step.expr),
            when=step.when and templates.expression(step.when),
            expect=step.expect and templates.expression(step.expect),
        )
        if isinstance(step.for_each, list):
            step = replace(step, for_each=templates.arguments({"items": step.for_each}, (), written=True)["items"])
        if call and self._was_edited(call):
            step = replace(step, description="")
        if step.args is None:
            if call is None:
                return step
            if call.proposed is not None:  # Left to the model, the edit would be lost.
                return replace(step, args=call.args | templates.arguments(call.args, call.sources))
            args = templates.arguments(call.args, call.sources)
            return replace(step, args=args) if args.keys() == call.args.keys() else step
        args = step.args
        if call:  # A reference stays unless the user replaced its value. The model may have corrected any other.
            proposed = call.args if call.proposed is None else call.proposed
            kept = {
                name for name, value in call.args.items() if referenced(args.get(name)) and proposed.get(name) == value
            }
            args = {name: args[name] if name in kept else value for name, value in call.args.items()}
        return replace(step, args=args | templates.arguments(args, call.sources if call else (), written=True))


def _comment(lines: list[str]) -> str:
    return "".join(f"# {line}".rstrip() + "\n" for line in printable("\n".join(dict.fromkeys(lines))).splitlines())


def _housekeeping_calls(events: Iterable[Event]) -> Iterator[str]:
    """The keys of the calls that served only the model, so that a plan needs no step for them.

    `update_todos` and `ask_user` are known by what the call did, since a user's own tool may have either name.
    """
    for event in events:
        call = _keys.parent(event.key)
        match event:
            case ToolFinished() if is_the_runtimes_own(event):
                yield event.key
            case TodosChanged() if _keys.name_of(call) == "tool:update_todos":
                yield call
            case QuestionAsked() if _keys.name_of(call) == "tool:ask_user" and _is_the_tools_own_question(event):
                yield call


def _is_the_tools_own_question(asked: QuestionAsked) -> bool:
    """As opposed to one that a guard asked about the call."""
    return _keys.name_of(asked.key).partition(":")[0] == "ask"
