import json

from planrail import events as e
from planrail.journal import RunView
from planrail.messages import Message, ModelReply
from planrail.results import Finding, Question, Usage

PRICE, TOTAL, OTHER = ({"id": name, "tool": "t"} for name in ("price", "total", "other"))


def fold(*events):
    events = [e.RunStarted(run_id="r", task="Price 50 roses"), *events]
    for seq, event in enumerate(events, 1):
        event.seq, event.time = seq, float(seq)
    return RunView.fold(events)


def reply(key):
    return e.ModelReplied(key=key, reply=ModelReply(Message("assistant"), input_tokens=10, output_tokens=5))


def step(name, state):
    return e.StepChanged(plan_id="p", step=name, state=state, scope=f"p/step:{name}#0")


def test_usage_is_counted_live_for_the_run_and_for_the_step_that_spent_it():
    view = fold(
        reply("p/model#0"),
        e.PlanProposed(plan_id="p", plan={"steps": [PRICE, TOTAL]}),
        step("price", "running"),
        reply("p/step:price#0/model#0"),
        e.ToolFinished(key="p/step:price#0/tool:t#0", tool="t", value=12),
        e.ToolFinished(key="p/step:price#0/tool:t#1", tool="t", ran=False, reused="p/step:price#0/tool:t#0"),
        step("price", "done"),
    )
    assert (view.status, view.result) == ("running", None)
    assert (view.usage.model_calls, view.usage.input_tokens, view.usage.tool_calls) == (2, 20, 1)
    steps = view.plans["p"].steps
    assert steps["price"].usage == Usage(model_calls=1, tool_calls=1, input_tokens=10, output_tokens=5, seconds=4.0)
    assert (steps["price"].state, steps["total"].state) == ("done", "waiting")
    assert [call.value for call in view.calls.values()] == [12, 12]


def test_a_new_version_of_a_plan_keeps_what_ran_and_drops_what_never_started():
    view = fold(
        e.PlanProposed(plan_id="p", plan={"steps": [PRICE, TOTAL]}),
        step("price", "running"),
        step("price", "failed"),
        e.PlanProposed(plan_id="p", version=2, plan={"steps": [OTHER]}),
    )
    assert {name: item.state for name, item in view.plans["p"].steps.items()} == {"price": "failed", "other": "waiting"}
    assert view.plans["p"].plan == {"steps": [OTHER]}


def test_a_run_waits_until_its_last_question_is_answered():
    questions = [Question(name, "value", "Which?") for name in "ab"]
    events = [
        *(e.QuestionAsked(question=question) for question in questions),
        e.RunEnded(status="waiting", questions=questions),
        e.QuestionAnswered(question_id="a", answer=1),
    ]
    assert fold(*events).result.questions == questions[1:]
    answered = fold(*events, e.QuestionAnswered(question_id="b", answer=2))
    assert (answered.status, answered.result, answered.answers) == ("queued", None, {"a": 1, "b": 2})
    assert fold(*events, e.RunEnded(status="cancelled")).questions == []


def test_a_call_cut_off_by_a_crash_has_an_unknown_outcome():
    view = fold(e.ToolStarted(key="k", tool="pay", effect="write"), e.RunResumed(epoch=2))
    assert view.calls["k"].state == "unknown"
    assert fold(e.ToolFinished(key="k", tool="pay", error="timeout", in_doubt=True)).calls["k"].state == "unknown"


def test_an_event_seen_twice_counts_once_and_the_view_is_json():
    event = reply("model#0")
    view = fold(event, e.FindingRaised(finding=Finding("k", "m")), e.RunEnded(status="completed", output="六百"))
    view.apply(event)
    view.apply(e.TextDelta(text="late"))
    data = json.loads(json.dumps(view.to_data()))
    assert (data["result"]["output"], data["usage"]["model_calls"], len(data["findings"])) == ("六百", 1, 1)
