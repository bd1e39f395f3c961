"""Random histories of faults, resumes, forks and overlapping turns keep the promises about writes."""

from benchmarks.bank import run_cases


async def test_no_payment_is_repeated_hidden_or_misread(place):
    report = await run_cases(range(50) if place.startswith("postgresql") else range(50, 300), place)

    assert report.failed == {}, "See why with: python -m benchmarks.bank --verbose --cases 1 --first-seed SEED"
    hard = ["fault: lost_after", "fault: crash_after", "step: fork", "step: overlap", "question: approve (repeat)"]
    hard += ["strategy: program", "strategy: plan", "reads after a program's write"]
    assert all(report.seen[name] for name in hard) and report.seen["payments"] > report.cases
