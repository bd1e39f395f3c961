"""What the runtime costs a model that is always right, under the default strategy, on `../shared/bench/lettings.py`.

A first reply uses only the request and the tools' types. Where the answer lies in prose, the model reads it first.
"""

import importlib

from planrail import Agent, Guards, tool
from planrail.testing import ScriptedModel, call
from tests.core.books import code
from tests.core.shop import Asker


def run(source):
    return code(source, "python run")


def repair(word):
    return f'r = next(r for r in get_repairs("waiting") if "{word}" in r["problem"].lower())\n'


def tenant(name):
    return f't = search_tenants("{name}")[0]\n'


MARCH = 'paid = get_payments(t["id"]).get(today()[:4] + "-03", 0)\n'
REPLIES = [
    [run(tenant("Owen") + "answer(f\"Owen's rent is {t['monthly_rent']} a month.\")")],
    [run(tenant("1A") + "answer(f\"{t['name']} lives in 1A.\")")],
    [call("search_lease", topic="notice"), "They must give 6 weeks of notice in writing."],
    [run(tenant("王磊") + "answer(f\"王磊住在 {t['flat']}。\")")],
    [run('r = next(r for r in get_repairs() if r["id"] == "R-72")\nanswer(f"R-72: {r[\'problem\']}.")')],
    [run("answer(f\"{len(get_repairs('waiting'))} jobs are still waiting.\")")],
    [run('total = sum(r["quote"] for r in get_repairs("waiting"))\nanswer(f"They come to {total:,.2f}.")')],
    [run("r = max(get_repairs(), key=lambda r: r['quote'])\nanswer(f\"{r['id']}, {r['problem']}, at {r['quote']}.\")")],
    [run(repair("tap") + "answer(f\"{search_tenants(r['flat'])[0]['name']}, in {r['flat']}.\")")],
    [run(tenant("Priya") + MARCH + "answer(f\"She paid {paid}, so she was {t['monthly_rent'] - paid} short.\")")],
    [
        run(
            tenant("王磊") + 'year = today()[:4]\nrows = get_payments(t["id"]).items()\n'
            'answer(f"王磊今年一共交了 {sum(paid for month, paid in rows if month.startswith(year))} 元。")'
        )
    ],
    [call("search_lease", topic="late fee"), "It is 4 a day, so 9 days cost 36."],
    [run("answer(f\"They bring in {sum(t['monthly_rent'] for t in search_tenants()):,} a month.\")")],
    [
        run(
            'total = 0\nfor name in ["Priya", "Owen"]:\n'
            '    total += sum(get_payments(search_tenants(name)[0]["id"]).values())\n'
            'answer(f"Together they have paid {total:,}.")'
        )
    ],
    [run(repair("door") + "mark_done(r['id'])\nanswer(f\"{r['id']} ({r['problem']}) is marked as done.\")")],
    [{"steps": [{"id": "a", "tool": "mark_done", "args": {"repair_id": "R-71"}}], "output": "R-71 is marked as done."}],
    [
        run(
            "from datetime import date, timedelta\n"
            + repair("boiler")
            + "day = date.fromisoformat(today()[:10]) + timedelta(days=1)\nbook_engineer(r['id'], day.isoformat())\n"
            "answer(f\"An engineer is booked for {r['id']} on {day:%A %d %B}.\")"
        )
    ],
    [
        run(
            'ids = [r["id"] for r in get_repairs("waiting") if r["quote"] < 100]\nfor each in ids:\n'
            "    mark_done(each)\nanswer(f\"Marked {len(ids)} repairs as done: {', '.join(ids)}.\")"
        )
    ],
    [
        run(tenant("Owen") + 'print(search_lease("bin store code"))'),
        run('send_text(t["phone"], "Hi Owen, the code for the bin store is 7350.")\nanswer("I texted Owen the code.")'),
    ],
    [
        run(
            tenant("王磊")
            + 'send_text(t["phone"], "王磊您好，明天停水，请提前做好准备。")\nanswer("已给王磊发了短信。")'
        )
    ],
    [
        run(
            tenant("Owen") + MARCH + 'if paid < t["monthly_rent"]:\n'
            '    send_text(t["phone"], f"You paid only {paid} in March.")\n'
            '    answer(f"He paid {paid}, so I texted him.")\nanswer(f"He paid the full {paid}, so I sent no text.")'
        )
    ],
    [run('day = ask("On which date, as YYYY-MM-DD?")\nbook_engineer("R-74", day)\nanswer(f"Booked for {day}.")')],
    [
        run(
            "jobs = '；'.join(f\"{r['id']} {r['problem']}\" for r in get_repairs('waiting'))\n"
            "mark_done(ask(f'是哪一个维修？{jobs}'))\nanswer('已标记。')"
        )
    ],
    [run("answer(f\"The meter reads {read_meter('2B')}.\")"), "I could not read it: the meter gateway is offline."],
]


async def test_a_model_that_is_always_right_needs_few_calls_and_one_approval(shared, monkeypatch):
    monkeypatch.syspath_prepend(shared / "bench")
    lettings = importlib.import_module("lettings")
    calls = 0
    for task, replies in zip(lettings.TASKS, REPLIES, strict=True):
        world, asker = lettings.Lettings(), Asker()
        tools = [tool(each, effect="read") for each in world.read_tools]
        tools += [tool(each, effect="write") for each in world.write_tools]
        agent = Agent(ScriptedModel(*replies), tools=tools, guards=Guards(backoff=0.001), journal=":memory:")
        result = await agent.run(task.request, ask=asker)

        assert lettings.judge(task, world.writes, str(result.output), asked=bool(result.questions)), result
        assert asker.kinds == (["plan"] if task.writes else ["value"] if task.kind == "missing" else []), task
        assert [each.kind for each in result.findings] == (["tool_unavailable"] if task.kind == "broken" else []), task
        sources = [
            source for each in asker.questions for row in each.data.get("calls", ()) for source in row["sources"]
        ]
        assert "untraced" not in [each["origin"] for each in sources], task
        calls += result.usage.model_calls
    assert (calls, len(REPLIES)) == (28, 24)
