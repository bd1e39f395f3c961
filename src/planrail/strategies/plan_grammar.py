"""GBNF grammars for plans, in which a call names a real tool and a reference can only name an earlier step."""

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
    """A plan. One that follows `finished` steps may use their results, or give way to words that say why not."""
    known = list(finished or ())
    instead = "" if finished is None else " | words"
    rules = [f'root ::= "{{\\"goal\\": " text ", \\"steps\\": [" (step0 rest1 | "]" output0){instead}']
    rules.append(r"words ::= [^{`] [^{`]*")
    for at, name in enumerate(_free_ids(known)):
        own, looping = str(at), f"{at}each"
        rules += [*_references(own, known), *_calls(own, tools)]
        actions = [f'"\\"expr\\": \\"" formula{at} "\\""', f'"\\"ask\\": " template{at}']
        actions += [f'"\\"description\\": " template{at}', *([f"call{at}"] if tools else [])]
        if tools and known:
            rules += [*_references(looping, [*known, ITEM]), *_calls(looping, tools)]
            actions.append(f'"\\"for_each\\": " whole{at} ", " call{looping}')
        conditions = f'("\\"when\\": \\"" formula{at} "\\", ")?' if known else ""
        after = f'(", \\"after\\": [\\"" id{at} "\\"]")?' if known else ""
        rules.append(f'step{at} ::= {_opening(name)} {conditions} ({" | ".join(actions)}) {after} "}}"')
        known.append(name)
        more = f' | ", " step{at + 1} rest{at + 2}' if at + 1 < _MAX_STEPS else ""
        rules.append(f'rest{at + 1} ::= "]" ("}}" | output{at + 1}){more}')
    rules += [f'output{at} ::= ", \\"output\\": " template{at} "}}"' for at in range(_MAX_STEPS + 1)]
    return "\n".join([*rules, *_references(str(_MAX_STEPS), known), _SHARED])


def sums_grammar() -> str:
    """A plan of named calculations, whose output holds the result of the last."""
    known: list[str] = []
    rules = ['root ::= "{\\"goal\\": " text ", \\"steps\\": [" step0']
    for at, name in enumerate(_free_ids(known)):
        rules += _references(str(at), known)
        known.append(name)
        action = f'"\\"description\\": " text ", \\"expr\\": \\"" formula{at} "\\"" | "\\"ask\\": " text'
        prose = f"(char | {_reference(str(at + 1))})*"
        output = f'"], \\"output\\": \\"" {prose} "{{{{{name}}}}}" {prose} "\\"}}"'
        more = f' | ", " step{at + 1}' if at + 1 < _MAX_STEPS else ""
        rules.append(f'step{at} ::= {_opening(name)} ({action}) "}}" ({output}{more})')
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
        bound = f'"\\"args\\": {{" {argument_list(spec, values)} "}}"'
        named = dumps(f'"tool": {dumps(spec.name)}, ')
        calls.append(f'{named} ({bound} | "\\"description\\": " template{suffix})')
    return [f"call{suffix} ::= {' | '.join(calls)}"] if calls else []
