"""How well the guards tell invented calls from grounded ones, and what they cost.

Run `python benchmarks/grounding.py`. It needs `../shared/data` and no model.
The exit status is 1 if a target is missed.
"""

import argparse
import json
import statistics
import sys
import time
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Any

from grounding_cases import Row, dated, dialogue_cases, earlier_calls, nestful_cases
from replay import REAL_MODELS, is_held_back, load_runs

from planrail.conversation import result_value
from planrail.events import ToolFinished
from planrail.guards.audit import AuditedTranscript, audit_transcript, read_transcript
from planrail.guards.evidence import Evidence
from planrail.guards.figures import is_surely_wrong, trace_answer
from planrail.guards.loops import CallMemory, fingerprint
from planrail.guards.provenance import trace_call
from planrail.messages import ToolCall, ToolSpec

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
LABELS = ("invented", "grounded")
WRITES = ("book_", "cancel_", "update_", "send_")


def load(name: str) -> list[Row]:
    return [json.loads(line) for line in (DATA / name).read_text(encoding="utf-8").splitlines()]


def is_flagged(case: Row) -> bool:
    """Whether `planrail audit` reports an invented argument, assumptions included, in the proposed call."""
    function = {"name": case["call"]["name"], "arguments": json.dumps(case["call"]["arguments"])}
    proposal = {"role": "assistant", "tool_calls": [{"id": "proposed", "function": function}]}
    findings = audit_transcript(read_transcript({"messages": [*case["messages"], proposal], "tools": case["tools"]}))
    return any(finding.kind == "invented_argument" and finding.call_id == "proposed" for finding in findings)


def share(hits: int, total: int) -> str:
    return f"{hits}/{total} ({hits / total:.1%})" if total else "–"


def grounding() -> bool:
    cases = load("grounding.jsonl")
    dialogues = [run for run in sound_runs() if is_held_back(run["id"]) and not run["source"].startswith(REAL_MODELS)]
    groups = {
        "`grounding.jsonl`": cases,
        "of it, English": [case for case in cases if case["lang"] == "en"],
        "of it, Chinese": [case for case in cases if case["lang"] == "zh"],
        "The held-back reference dialogues": dialogue_cases(dialogues),
        "NESTFUL": nestful_cases(load("plans.jsonl")),
        "BFCL's earlier calls": earlier_calls(cases),
    }
    print("| Cases | Invented calls caught | False alarms on grounded calls |\n| --- | --- | --- |")
    is_met = True
    for title, group in groups.items():
        caught, alarms = ([is_flagged(case) for case in group if case["label"] == label] for label in LABELS)
        print(f"| {title} | {share(sum(caught), len(caught))} | {share(sum(alarms), len(alarms))} |")
        if group is cases:
            is_met = sum(caught) >= 0.8 * len(caught) and sum(alarms) <= 0.045 * len(alarms)
    return is_met


def sound_runs() -> list[Row]:
    return [run for run in load_runs() if run["success"] and not run.get("flawed")]


def replies() -> bool:
    """How often an answer that is sent back for a figure is in a run with a known flaw."""
    counts: Counter[str] = Counter()
    for run in (run for run in load_runs() if run["success"]):
        transcript, evidence = read_transcript(dated(run)), Evidence()
        calls = {call.id: call for message in transcript.messages for call in message.calls}
        for message in transcript.messages:
            if message.role == "assistant" and not message.calls:
                sources = trace_answer(evidence, message.content, list(transcript.tools.values()))
                untraced = (source.value for source in sources if source.origin == "untraced")
                is_sent_back = any(is_surely_wrong(evidence, message.content, value) for value in untraced)
                counts.update(["reply", *(["flawed" if run.get("flawed") else "sound"] * is_sent_back)])
                evidence.add_answer(sources)
            evidence.add_message(message, call=calls.get(message.call_id))
    titles = {
        "reply": "In all",
        "flawed": "Sent back for a figure, in a run that is marked as flawed",
        "sound": "Sent back for a figure, in a sound run",
    }
    print("\n| Replies of successful runs | |\n| --- | --- |")
    for name, title in titles.items():
        print(f"| {title} | {counts[name]} |")
    return counts["flawed"] >= 0.9 * (counts["flawed"] + counts["sound"])


def known_faults(transcript: AuditedTranscript) -> dict[str, set[int]]:
    """The messages with a write that had failed before, and those with a payment id that nothing gave."""
    faults: dict[str, set[int]] = {"repeated_call": set(), "invented_argument": set()}
    failed, said = [], ""
    for index, message in enumerate(transcript.messages):
        for call in message.calls:
            reply = transcript.messages[index + 1].content
            if call.name.startswith(WRITES) and reply.startswith("Error"):
                if (call.name, call.args) in failed:
                    faults["repeated_call"].add(index)
                failed.append((call.name, call.args))
            if "payment method not found" in reply and call.args.get("payment_id", "") not in said:
                faults["invented_argument"].add(index)
        said += message.content
    return faults


def trajectories(runs: list[Row]) -> bool:
    counts: Counter[str] = Counter()
    for run in runs:
        transcript = read_transcript(run)
        findings = audit_transcript(transcript)
        for kind, places in known_faults(transcript).items():
            counts[kind] += len(places)
            counts[f"found {kind}"] += len(places & {each.message_index for each in findings if each.kind == kind})
        if run["reward"] == 1:
            counts["calls"] += sum(len(message.calls) for message in transcript.messages)
            counts["flagged calls"] += len({(each.message_index, each.call_id) for each in findings if each.tool})
            counts["replies"] += sum(each.role == "assistant" and not each.calls for each in transcript.messages)
            counts["flagged replies"] += len({each.message_index for each in findings if not each.tool})
    print(f"\n| {len(runs)} GPT-4o runs | |\n| --- | --- |")
    print(f"| Repeated failing writes found | {share(counts['found repeated_call'], counts['repeated_call'])} |")
    print(f"| Invented payment ids found | {share(counts['found invented_argument'], counts['invented_argument'])} |")
    print(f"| Calls flagged in successful runs | {share(counts['flagged calls'], counts['calls'])} |")
    print(f"| Replies flagged in successful runs | {share(counts['flagged replies'], counts['replies'])} |")
    found_all = all(counts[f"found {kind}"] == counts[kind] for kind in ("repeated_call", "invented_argument"))
    return found_all and counts["flagged calls"] <= 0.03 * counts["calls"]


def guard_call(
    evidence: Evidence, memory: CallMemory, spec: ToolSpec, call: ToolCall, value: Any
) -> tuple[float, float]:
    """Processor time in milliseconds for the checks before a call, and for indexing its result."""
    start = time.process_time()
    memory.repeat_of(fingerprint(call.name, call.args))
    trace_call(evidence, spec, call.args)
    checked = time.process_time()
    memory.note_finished(ToolFinished(tool=call.name, args=call.args, value=value))
    evidence.add_result("key", call.name, call.args, value)
    evidence.read_results()
    return (checked - start) * 1000, (time.process_time() - checked) * 1000


def real_costs(runs: list[Row]) -> list[tuple[float, float]]:
    costs = []
    for transcript in map(read_transcript, runs):
        evidence, memory = Evidence(), CallMemory()
        for index, message in enumerate(transcript.messages):
            if message.role != "tool":
                evidence.add_message(message)
            for call in message.calls:
                value = result_value(transcript.messages[index + 1].content)
                costs.append(guard_call(evidence, memory, transcript.tools[call.name], call, value))
    return costs


def growing_costs(length: int) -> list[tuple[float, float]]:
    """Each call has an id from the last result, a date, a name and one invented number, which is the slow path."""
    evidence, memory, spec = Evidence(datetime(2026, 3, 2, 9)), CallMemory(), ToolSpec("update_order", effect="write")
    evidence.add_user(
        "Move every order of Ada Lovelace to tomorrow at 10, starting with ORD-0, and top each up to 100."
    )
    costs = []
    for n in range(length):
        args = {"order_id": f"ORD-{n}", "when": "2026-03-03T10:00", "customer": "Ada Lovelace", "fee": 0.37 + n}
        value = {
            "next": f"ORD-{n + 1}",
            "stock": n % 90,
            "price": n + 0.99,
            "note": f"Packed in bay {n} on 2026-02-11.",
        }
        costs.append(guard_call(evidence, memory, spec, ToolCall(spec.name, args), value))
    return costs


def speed(runs: list[Row]) -> bool:
    growing = growing_costs(2000)
    samples = {
        "The calls of the GPT-4o runs": real_costs(runs),
        "Calls 101 to 300 of one long run": growing[100:300],
        "Calls 1,801 to 2,000 of it": growing[-200:],
    }
    print(
        "\n| Milliseconds a call | Check, mean | Check, 99th percentile | Indexing the result, mean |\n|" + " --- |" * 4
    )
    means = []
    for title, costs in samples.items():
        checks, indexing = zip(*costs, strict=True)
        slow = statistics.quantiles(checks, n=100)[-1]
        print(f"| {title} | {statistics.mean(checks):.2f} | {slow:.2f} | {statistics.mean(indexing):.2f} |")
        means.append((statistics.mean(checks), statistics.mean(indexing)))
    rows = [{"id": f"R-{n}", "note": f"Row {n} of the export", "amount": n * 1.25} for n in range(72_000)]
    call = ToolCall("export", {})
    _, large = guard_call(Evidence(), CallMemory(), ToolSpec("export"), call, rows)
    print(f"\nTaking in one result of {len(json.dumps(rows)) / 1e6:.1f} MB: {large:.0f} ms.")
    real, early, late = means
    # Every call of the long run would be stopped, and a stopped call has no result, so its two costs do not add up.
    return sum(real) < 1 and max(*early, *late) < 1 and sum(late) < 1.5 * sum(early)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["grounding", "replies", "trajectories", "speed"], help="run one part")
    only = parser.parse_args().only
    if not DATA.is_dir():
        print("Skipped: ../shared/data is absent.")
        return 0
    runs = load("trajectories.jsonl")
    parts = {
        "grounding": grounding,
        "replies": replies,
        "trajectories": lambda: trajectories(runs),
        "speed": lambda: speed(runs),
    }
    missed = [name for name, measure in parts.items() if only in (None, name) and not measure()]
    print(f"\nTargets missed: {', '.join(missed)}." if missed else "\nAll targets are met.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
