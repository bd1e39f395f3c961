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

import httpx2
import pytest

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
    """Killed at the end, so that the next start has only what reached the disk."""
    command = [sys.executable, EXAMPLES / "support_desk.py", "0"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=folder, env=settings(endpoint), **output) as process:
        try:
            printed = ""
            while not (url := re.search(r"http://127.0.0.1:\d+", printed)):
                printed += (line := process.stdout.readline())
                assert line, printed
            tokens.update(re.findall(r"^(ana|bo|mei) (\S+)$", printed, re.MULTILINE))
            with httpx2.Client(base_url=url[0], trust_env=False, timeout=60) as http:
                yield lambda user, method, path, **body: http.request(
                    method, path, json=body or None, headers={"Authorization": f"Bearer {tokens.get(user, 'x')}"}
                )
        finally:
            process.kill()


def streamed(response):
    """The text that a customer is left looking at, the number of pieces that it came in, and the turn's end."""
    pieces = []
    for kind, data in re.findall(r"event: (\w+)\ndata: (.*)", response.text):
        if kind == "done":
            return "".join(pieces), len(pieces), json.loads(data)
        pieces = [*pieces, json.loads(data)] if kind == "text" else []
    raise AssertionError(response.text)


def test_a_manager_approves_a_refund_after_a_restart_and_it_runs_as_the_customer(tmp_path):
    listed, refunded = "Your order A-1042 was 50 roses, for 175.", "I have refunded 175 for order A-1042."
    endpoint = Endpoint(
        *(["Let me look.", call("list_orders")], listed, call("refund", order_id="A-1042", reason="They wilted.")),
        *(call("list_orders"), *[call("refund", order_id="B-2077", reason="Not wanted.")] * 2),
        *(refunded, "Sorry, the lilies are past the period for returns."),
    )
    tokens = {}
    with endpoint, desk(tmp_path, endpoint, tokens) as send:
        assert send("nobody", "POST", "/chat", text="Hello").status_code == 401
        text, pieces, end = streamed(send("ana", "POST", "/chat", text="What did I order?"))
        assert (text, end["status"], end["warnings"]) == (listed, "completed", []) and pieces > 1
        assert streamed(send("ana", "POST", "/chat", text="Refund that, they wilted"))[2]["status"] == "waiting"
        assert streamed(send("bo", "POST", "/chat", text="Refund my lilies"))[2]["status"] == "waiting"
        assert streamed(send("bo", "POST", "/chat", text="Any news?"))[2]["status"] == "waiting"
        assert "A-1042" not in json.dumps(endpoint.requests[-1])
        later = Endpoint(*endpoint.replies)

    with later, desk(tmp_path, later, tokens) as send:
        waiting = send("mei", "GET", "/approvals").json()
        assert sorted(each["customer"] for each in waiting) == ["ana", "bo"]
        paths = {each["customer"]: f"/approvals/{each['run']}/{each['question']}" for each in waiting}
        assert send("ana", "POST", paths["ana"], approved=True).status_code == 403
        end = send("mei", "POST", paths["ana"], approved=True).json()
        assert (end["status"], end["warnings"]) == ("completed", [])
        assert send("mei", "POST", paths["ana"], approved=True).status_code == 409
        send("mei", "POST", paths["bo"], approved=False, reason="Past the period for returns.").raise_for_status()
        assert "Past the period for returns." in later.requests[-1]["messages"][-1]["content"]
        assert [turn["text"] for turn in send("ana", "GET", "/chat").json()] == [listed, refunded]
    with closing(sqlite3.connect(tmp_path / "desk.db")) as database:
        assert database.execute("SELECT order_id, customer FROM refunds").fetchall() == [("A-1042", "ana")]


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
