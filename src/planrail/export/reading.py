"""Reading a saved plan, with errors that name the line."""

from dataclasses import dataclass, fields
from difflib import get_close_matches
from os import PathLike
from typing import Any

from planrail._json import as_text
from planrail._text import read_text
from planrail.errors import PlanError
from planrail.export.yaml_dialect import Location, YamlProblem, read_yaml
from planrail.plans import SYNONYMS, Plan, Step, read_plan

FORMAT_VERSION = 1
MAX_PLAN_BYTES = 1_000_000

_PLAN_FIELDS = ["version", *(field.name for field in fields(Plan))]
_STEP_FIELDS = [field.name for field in fields(Step)]


@dataclass(frozen=True)
class PlanFile:
    """A plan's data together with where each part of it stands."""

    name: str
    data: Any
    lines: dict[Location, int]

    @classmethod
    def read(cls, path: str | PathLike[str]) -> "PlanFile":
        return cls.from_text(read_text(path, max_bytes=MAX_PLAN_BYTES), str(path))

    @classmethod
    def from_text(cls, text: str, name: str) -> "PlanFile":
        try:
            return cls(name, *read_yaml(text))
        except YamlProblem as problem:
            raise PlanError(f"{name}, line {problem.line}: {problem}") from problem

    def plan(self) -> Plan:
        data = self.data
        if isinstance(data, dict):
            self._check_version(data.get("version", FORMAT_VERSION))
            self._check_fields(data, (), _PLAN_FIELDS)
            data = {name: value for name, value in data.items() if name != "version"}
        steps = data.get("steps") if isinstance(data, dict) else data
        if not isinstance(steps, list):
            raise self._error(("steps",), "a plan needs a list under 'steps:', with '- ' before each step.")
        for index, step in enumerate(steps):
            self._check_fields(step, self._step(index), _STEP_FIELDS)
        try:
            return read_plan(data, is_plain=True)
        except PlanError as error:
            raise self.locate(error) from error

    def locate(self, error: PlanError) -> PlanError:
        """An error about this plan, with the file and the line in front."""
        if error.step is not None:
            return self._error(self._step(error.step), str(error))
        named = [part for part in ("output", "inputs", "goal") if part in str(error) and (part,) in self.lines]
        return self._error((named[0] if named else "steps",), str(error))

    def _step(self, index: int) -> Location:
        return ("steps", index) if isinstance(self.data, dict) else (index,)

    def _error(self, location: Location, message: str) -> PlanError:
        return PlanError(f"{self.name}, line {self.lines.get(location, 1)}: {message}")

    def _check_version(self, version: Any) -> None:
        if as_text(version) != str(FORMAT_VERSION):
            advice = "Upgrade Planrail" if type(version) is int and version > FORMAT_VERSION else "Correct it"
            raise self._error(
                ("version",), f"the version is {version!r}, and only {FORMAT_VERSION} is known. {advice}."
            )

    def _check_fields(self, values: Any, location: Location, known: list[str]) -> None:
        """Refuse unknown fields. A misspelt `wehn:` would run a step that was meant to wait."""
        for name in values if isinstance(values, dict) else ():
            if name not in known and not (location and name in SYNONYMS):
                close = get_close_matches(name.lower(), known, n=1)
                advice = (
                    f"Did you mean '{close[0]}'?" if close else f"Check its indentation, or use {', '.join(known)}."
                )
                raise self._error((*location, name), f"'{name}' is not a field here. {advice}")


def load_plan(path: str | PathLike[str]) -> Plan:
    """Read a plan from a YAML or JSON file. A `PlanError` names the line at fault.

    Set its inputs with `plan.with_inputs({"quantity": 20})`, and run it with `agent.run(task, plan=plan)`.
    """
    return PlanFile.read(path).plan()
