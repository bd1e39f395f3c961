"""The three larger examples, each as its own process, on real databases and servers and a scripted endpoint."""

import json
import os
import random
import re
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from pathlib import Path

import pytest

from tests.ag_ui_app.conftest import installed_client
from tests.endpoint import Endpoint, call, error

EXAMPLES = Path(__file__).parents[1] / "examples"


def settings(endpoint, **more):
    return os.environ | {"PLANRAIL_MODEL": "compatible:test", "PLANRAIL_BASE_URL": endpoint.url, **more}


def run_example(name, *args, folder, env, typed=""):
    """What it printed, and the kinds of its questions and findings."""
    command = [sys.executable, EXAMPLES / name, *args]
    done = subprocess.run(command, cwd=folder, env=env, input=typed, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout, re.findall(r"\[(approve|plan|value|outcome|finding)\]", done.stdout)


@contextmanager
def desk(folder, endpoint, tokens):
    """Gives a way to chat through the example's client. Killed at the end, so a next start has only what is on disk."""
    modules = {"NODE_PATH": str(installed_client().parents[1])}
    command = [sys.executable, EXAMPLES / "support_desk.py", "0"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}

    def chat(user, *lines, thread="support"):
        client = ["node", EXAMPLES / "support_desk_client.cjs", f"{url[0]}/", tokens.get(user, "x"), thread]
        typed = "".join(f"{line}\n" for line in lines)
        return subprocess.check_output(client, input=typed, env=os.environ | modules, encoding="utf-8", timeout=60)

    with subprocess.Popen(command, cwd=folder, env=settings(endpoint), **output) as process:
        try:
            printed = ""
            while not (url := re.search(r"http://127.0.0.1:\d+", printed)):
                printed += (line := process.stdout.readline())
                assert line, printed
            tokens.update(re.findall(r"^(\w+/ana) (\S+)$", printed, re.MULTILINE))
            yield chat
        finally:
            process.kill()


def test_the_support_desk_keeps_its_speakers_memories_and_tenants_across_a_restart(tmp_path):
    tokens = {}
    before = Endpoint(
        call("remember", text="Ana lives at 14 Quay Street."),
        call("transfer_to_refunds"),
        [call("load_skill", name="refund-policy"), call("list_orders")],
        call("refund", order_id="A-1042"),
        "Hello.",
    )
    with before, desk(tmp_path, before, tokens) as chat:
        assert "401" in chat("nobody")
        assert "question: " in chat("bloom/ana", "I live at 14 Quay Street. Refund my roses, they wilted.")
        assert "wilted, damaged or wrong" in json.dumps(before.requests[-1])
        assert chat("thorn/ana", "Hi") == "triage: Hello.\n"
        assert not re.search("Quay|A-1042|bloom", json.dumps(before.requests[-1]))

    refunded = "I have refunded 175. It takes up to 5 working days."
    set_address = call("set_address", order_id="A-1042", address="14 Quay Street")
    after = Endpoint(
        *(refunded, "You are welcome."),
        *(call("transfer_to_delivery"), call("list_orders"), set_address, "It will go to 14 Quay Street."),
        *(call("transfer_to_refunds"), call("refund", order_id="A-1042"), "I have refunded it."),
    )
    with after, desk(tmp_path, after, tokens) as chat:
        question, _, answers = chat("bloom/ana", "yes", "Thanks").partition("refunds: ")
        assert "question: " in question and "50 roses" in question
        assert answers == f"{refunded}\nrefunds: You are welcome.\n"
        moved = chat("bloom/ana", "Deliver my order to my home", "yes", thread="new")
        assert moved.count("question: ") == 1 and moved.endswith("delivery: It will go to 14 Quay Street.\n")
        assert "Ana lives at 14 Quay Street." in json.dumps(after.requests[3])
        assert re.search("warning: .*has no order A-1042", chat("thorn/ana", "Refund A-1042", "yes"))
    with closing(sqlite3.connect(tmp_path / "desk.db")) as database:
        orders = database.execute("SELECT id, address, refund_key NOTNULL FROM orders").fetchall()
    assert orders == [("A-1042", "14 Quay Street", 1), ("B-2077", None, 0)]


TOTALS = "SELECT quarter, SUM(revenue) AS revenue FROM sales GROUP BY quarter ORDER BY quarter"


def write_report(body):
    """Works the growth out in its head, from the rows that it was shown."""
    rows = json.loads(next(each["content"] for each in body["messages"] if each["role"] == "tool"))
    lines = [
        f"- {row['quarter']}: {row['revenue']:,}, {row['revenue'] / before['revenue'] - 1:+.1%}"
        for before, row in pairwise(rows)
    ]
    return call("save_report", path="report.md", text="\n".join(["# Revenue", *lines]))


def test_the_analyst_saves_a_csv_and_a_report_with_growth_rates(tmp_path):
    answer = "I saved revenue.csv and report.md. Revenue grew 9.9% in Q2, fell 4.3% in Q3 and grew 26.2% in Q4."
    script = [call("run_query", sql=TOTALS), call("save_csv", path="revenue.csv", sql=TOTALS), write_report, answer]
    with Endpoint(*script) as endpoint:
        options = {"folder": tmp_path, "env": settings(endpoint), "typed": "yes\nyes\n"}
        printed, asked = run_example("analyst.py", "--model", "compatible:test", **options)
    assert asked == ["approve", "approve"] and answer in printed
    rows = (tmp_path / "analysis" / "revenue.csv").read_text().splitlines()
    assert rows == ["quarter,revenue", "2030-Q1,102500", "2030-Q2,112600", "2030-Q3,107800", "2030-Q4,136000"]
    assert re.findall(r"\S+%", (tmp_path / "analysis" / "report.md").read_text()) == ["+9.9%", "-4.3%", "+26.2%"]


def test_the_analysts_queries_cannot_change_or_create_a_database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.executescript((EXAMPLES / "data" / "quarters.sql").read_text())
    attempts = [call("run_query", sql=sql) for sql in ("DELETE FROM sales", "ATTACH 'new.db' AS new")]
    with Endpoint(attempts, "I can only read.") as endpoint:
        run_example("analyst.py", "--database", "shop.db", "Clear the sales", folder=tmp_path, env=settings(endpoint))
    assert all("not authorized" in each["content"] for each in endpoint.requests[1]["messages"][-2:])
    assert not (tmp_path / "new.db").exists()


WINDOW = 16_000
FACT = re.compile(r"第\d+区现有电动公交\d+辆")
FILLER = [
    "线路调整方案已经向社会公开征求意见",
    "充电场站的选址仍在论证之中",
    "市民普遍关心高峰时段的候车时间",
    "有关部门表示将持续跟踪运营情况",
]


def long_page(number):
    """Several thousand characters, with its one fact at the start, in the middle or at the end."""
    choose = random.Random(number)
    paragraphs = [
        f"{'甲乙丙丁戊己庚辛壬癸'[at % 10] * (at // 10 + 1)}、{'，'.join(choose.choices(FILLER, k=8))}。"
        for at in range(50)
    ]
    fact = f"第{number}区现有电动公交{choose.randrange(200, 2000)}辆"
    paragraphs.insert([0, 25, 50][number % 3], f"据交通局统计，{fact}，全部已经投入运营。")
    article = "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)
    return fact, f"<html><head><title>公交年报</title></head><body><article>{article}</article></body></html>"


PAGES = {number: long_page(number) for number in range(1, 31)}


@pytest.fixture
def site():
    class Pages(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write(PAGES[int(self.path.removeprefix("/district/"))][1].encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield [f"http://127.0.0.1:{server.server_port}/district/{number}" for number in PAGES]
        server.shutdown()


class Researcher:
    """Remembers no finding: a fact reaches the report only if the request for the report still holds it."""

    def __init__(self, urls):
        self.unread, self.notes, self.saved = list(urls), 0, False

    def __call__(self, body):
        text = json.dumps([body["messages"], body.get("tools")], ensure_ascii=False)
        if len(text.encode()) / 3 > WINDOW:  # A token for each Chinese character.
            return error(400, "This model's maximum context length is 16000 tokens.", code="context_length_exceeded")
        facts = "\n".join(f"- {fact}" for fact in dict.fromkeys(FACT.findall(text)))
        if not body.get("tools"):
            self.notes += 1
            return facts or "- 暂无发现"
        last = body["messages"][-1]["content"]
        if (cut := re.search(r'read_result with id "(\w+)"', last)) and not FACT.search(last):
            return call("read_result", id=cut[1], search="现有电动公交")
        if self.unread:
            return call("read_web_page", url=self.unread.pop(0))
        if self.saved:
            return "报告已保存为 report.md，涵盖全部 30 个区。"
        self.saved = True
        return call("write_file", path="report.md", content=f"# 公交电动化进展\n{facts}")


def test_a_fact_from_each_of_30_long_pages_reaches_a_chinese_report_in_a_small_window(tmp_path, site):
    assert sum(len(page) for _, page in PAGES.values()) > 10 * WINDOW
    with Endpoint(researcher := Researcher(site)) as endpoint:
        env = settings(endpoint, PLANRAIL_ALLOW_PRIVATE="127.0.0.1")
        _, asked = run_example("research.py", "各区的公交电动化进展如何？", *site, folder=tmp_path, env=env)
    report = (tmp_path / "workspace" / "report.md").read_text("utf-8")
    assert [fact for fact, _ in PAGES.values() if fact not in report] == []
    assert asked == [] and researcher.notes > 0
