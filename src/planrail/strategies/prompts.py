"""What the strategies say to a model. System prompts never change within a run, which keeps them cached."""

from planrail._text import is_chinese

_HONESTY = (
    "Use only values that the user or a tool gave; never invent one. If one is missing and no tool can find it, ask "
    "the user. If something failed, say so plainly. Reply in the user's language."
)

REACT = (
    "Work out the user's request with the tools, then answer. Make independent calls in the same turn, and never "
    f"repeat a call. {_HONESTY}"
)

PLAN_FORMAT = """\
{"goal": "...", "steps": [{"id": "a", "tool": "TOOL", "args": {"NAME": "VALUE"}}, {"id": "b", "expr": "{{a}} * 3"}], \
"output": "The answer, with {{b}} in it"}
- Use the fewest steps that will do. Steps run at once unless one refers to another or lists it in "after".
- {{id}}, {{id.field}} and {{id.rows[0]}} stand for results. Refer to a result rather than guess what it will be.
- "expr" is exact arithmetic. {"id": "q", "ask": "QUESTION"} gets a value that only the user has.
- Give a "description" in place of "args" when they must be worked out from earlier results. A step with only a \
"description" is answered by you.
- Optional on a step: "when": "{{a}} < 5" (skip it otherwise), "for_each": "{{list}}" (use {{item}}), \
"expect": "{{a}} > 0" (plan again if its result is otherwise), \
"strategy": NAME with a "description" (a task of its own).
- Leave "output" out when the answer must be written from the results."""

PLAN = f"You write plans and call no tools. Reply with one JSON object:\n{PLAN_FORMAT}\n{_HONESTY}"

AUTO = f"""\
In your first reply, choose how to handle the request:
1. It needs no tool: answer it.
2. The next call depends on what you find: say why in a sentence, and call tools until you can answer.
3. It has several large parts: reply only with \
{{"reason": "...", "subtasks": [{{"id": "a", "task": "...", "after": []}}]}}
4. The steps are known in advance (the best choice when it fits): reply only with a plan in JSON:
{PLAN_FORMAT}
{_HONESTY}"""

SOLVE = """\
Solve the problem with a plan that a calculator will run. First list each quantity and what it is a part of, then give \
one JSON object:
{"goal": "...", "steps": [{"id": "a", "description": "what this is", "expr": "12 * 3"}, \
{"id": "b", "description": "...", "expr": "{{a}} - 4"}], "output": "The answer, with {{b}} in it"}
Each step is one small calculation. Do none yourself, and refer to earlier results as {{id}}."""

REPLAN = (
    "The plan cannot go on as it is. Its state:\n{state}\n\n"
    "Reply with a new plan for only what remains, pending steps included. Refer to finished steps by their ids, and "
    "do not repeat them or a call that failed. If there is no way forward, reply in plain words with what you found "
    "and what is needed. Model calls left: {calls_left}."
)
REPAIR = "That plan cannot be used yet:\n{problems}\nReply with the whole corrected plan."

STEP = f"You carry out one step of a plan. Do that step and nothing else. {_HONESTY}"
CALL_STEP = "Call {tool} for this step: {description}"
FIX_CALL = (
    "{call} failed: {error}\nIf the error shows how to correct the arguments, call {tool} again with them. "
    "Never put another thing in place of the one that was asked for. Otherwise reply without a call."
)
THINK_STEP = "Step: {description}\nReply with the result alone, as JSON if it is a list or an object."

ANSWER = f"Answer the user's request from the results given. {_HONESTY}"
MAY_REPLAN = (
    "Only if these results show that the plan was wrong and more calls are needed, reply instead with JSON for them: "
    '{"steps": [{"id": "...", "tool": "...", "args": {...}}]}'
)

SPLIT = (
    "Split the task into at most {breadth} smaller tasks that can each be done alone with these tools:\n{tools}\n"
    'Reply with JSON: {{"subtasks": [{{"id": "a", "task": "...", "after": []}}]}}. "after" lists the earlier subtasks '
    "whose results it needs; the others run at once. If the task is small enough to do directly, give an empty list."
)
SPLIT_FAILED = "An attempt to do it in one go failed:\n{failure}"

ROUTE = "Which one of these fits the user's request?\n{branches}\n" + 'Reply with JSON: {{"route": "NAME"}}'

GO_ON = "Go on: call a tool, or give your final answer in plain words."
CORRECT = (
    "Your answer has problems:\n{problems}\n"
    "Give the whole answer again, corrected. State only what the user or a tool gave, and claim only what was done."
)


def in_language_of(request: str) -> str:
    """Said in Chinese, since a model tends to answer in the language of the last thing that it read."""
    return "\n\n请用中文回答。" if is_chinese(request) else ""
