"""GBNF grammars for plans, in which a call names a real tool and a reference can only name an earlier step.

Each step has a line. On one line, the tokens that close a step already say whether another follows, and a small model
then adds steps that nothing needs. Each step is described before it is written, or the model skips lookups.
"""

from collections.abc import Collection, Sequence
from itertools import count, islice
from string import ascii_lowercase

from planrail._json import dumps
from planrail.messages import ToolSpec
from planrail.plans import ITEM
from planrail.sandbox.grammar import argument_list
from planrail.sandbox.stubs import parameters_of

_MAX_STEPS = 12

_SHARED = r"""
head ::= "{\"goal\": " text ", \"steps\": [\n"
words ::= [^{`]+
char ::= [^"\\\n{}] | "\\" ["\\n]
text ::= "\"" char+ "\""
number ::= "-"? [0-9]{1,16} ("." [0-9]{1,10})?
path ::= ("." [^ -,./:-@\[-^`{-~\n]+ | "[" "-"? [0-9]{1,3} "]"){0,4}
function ::= "abs" | "ceil" | "floor" | "len" | "max" | "min" | "round" | "sqrt" | "sum"
sign ::= [-+*/%<>] | "**" | [=!<>] "=" | "and" | "or" | "in"
"""

# Written once for each set of steps that can be referred to. A suffix takes the place of each "@".
_WITH_REFERENCES = r"""
template@ ::= "\"" (char | REFERENCE)* "\""
value@ ::= template@ | number | "true" | "false" | "null" | "[" (value@ (", " value@)*)? "]" | (
    "{" (text ": " value@ (", " text ": " value@)*)? "}")
whole@ ::= "\"" REFERENCE "\""
formula@ ::= term@ (" " sign " " term@){0,12}
term@ ::= number | REFERENCE | "'" [^'"\\\n{}]* "'" | "(" formula@ ")" | function "(" formula@ (", " formula@)* ")"
"""


def plan_grammar(tools: Sequence[ToolSpec], finished: Collection[str] | None = None) -> str:
    """A plan. One that follows `finished` steps may use their results, or give way to words that say why not.

    Only a plan with no steps has an output. A small model answers better once it has seen the results.
    """
    known = list(finished or ())
    instead = "" if finished is None else " | words"
    rules = [rf'root ::= head (step0 | "], \"output\": " template0 "}}"){instead}']
    for at, name in enumerate(_free_ids(known)):
        rules += _step(str(at), tools, known)
        rules.append(rf'step{at} ::= {_opening(name)} body{at} "}}" ("\n]}}"{_next_step(at)})')
        known.append(name)
    return "\n".join([*rules, _SHARED])


def _step(suffix: str, tools: Sequence[ToolSpec], known: Sequence[str]) -> list[str]:
    """The rule `body`, for all of a step but its id, and those that it needs."""
    rules = [*_references(suffix, known), *_calls(suffix, tools)]
    actions = [rf'"\"expr\": \"" formula{suffix} "\""', rf'"\"ask\": " template{suffix}']
    if tools:
        actions.append(f"call{suffix}")
    if tools and known:
        rules += [*_references(f"{suffix}each", [*known, ITEM]), *_calls(f"{suffix}each", tools)]
        actions.append(rf'"\"for_each\": " whole{suffix} ", " call{suffix}each')
    body = rf'"\"description\": " template{suffix} (", " ({" | ".join(actions)}))?'
    if known:
        body += rf' (", " "\"when\": \"" formula{suffix} "\"")? (", " "\"after\": [\"" id{suffix} "\"]")?'
    return [*rules, f"body{suffix} ::= {body}"]


def _next_step(at: int) -> str:
    return rf' | ",\n" step{at + 1}' if at + 1 < _MAX_STEPS else ""


def sums_grammar() -> str:
    """A plan of named calculations, whose output holds the result of the last."""
    known: list[str] = []
    rules = ["root ::= head step0"]
    for at, name in enumerate(_free_ids(known)):
        rules += _references(str(at), known)
        known.append(name)
        action = f'"\\"description\\": " text ", \\"expr\\": \\"" formula{at} "\\"" | "\\"ask\\": " text'
        prose = f"(char | {_reference(str(at + 1))})*"
        output = f'"\\n], \\"output\\": \\"" {prose} "{{{{{name}}}}}" {prose} "\\"}}"'
        rules.append(f'step{at} ::= {_opening(name)} ({action}) "}}" ({output}{_next_step(at)})')
    return "\n".join([*rules, *_references(str(_MAX_STEPS), known), _SHARED])


def _free_ids(taken: Collection[str]) -> list[str]:
    names = (f"{letter}{lap or ''}" for lap in count() for letter in ascii_lowercase)
    return list(islice((name for name in names if name not in taken), _MAX_STEPS))


def _opening(name: str) -> str:
    return dumps(f'{{"id": "{name}", ')


def _reference(suffix: str) -> str:
    return f'"{{{{" id{suffix} path "}}}}"'


def _references(suffix: str, known: Sequence[str]) -> list[str]:
    rules = _WITH_REFERENCES.replace("@", suffix)
    if not known:
        lines = rules.replace(" | REFERENCE", "").splitlines()
        return [line for line in lines if "REFERENCE" not in line]
    return [f"id{suffix} ::= {' | '.join(map(dumps, known))}", rules.replace("REFERENCE", _reference(suffix))]


def _calls(suffix: str, tools: Sequence[ToolSpec]) -> list[str]:
    calls = []
    for spec in tools:
        values = {name: f"{dumps(dumps(name) + ': ')} value{suffix}" for name in parameters_of(spec)}
        named = dumps(f'"tool": {dumps(spec.name)}')
        calls.append(rf'{named} (", " "\"args\": {{" {argument_list(spec, values)} "}}")?')
    return [f"call{suffix} ::= {' | '.join(calls)}"] if calls else []
