"""Random histories of faults, resumes, forks and overlapping turns keep the promises about writes."""

from benchmarks.bank import run_cases
from benchmarks.bank_steers import SteeredCase
from benchmarks.bank_undos import UndoCase


async def test_no_payment_is_repeated_hidden_or_misread(place):
    report = await run_cases(range(50) if place.startswith("postgresql") else range(50, 300), place)

    assert report.failed == {}, "See why with: python -m benchmarks.bank --verbose --cases 1 --first-seed SEED"
    hard = ["fault: lost_after", "fault: crash_after", "step: fork", "step: overlap", "question: approve (repeat)"]
    hard += ["strategy: program", "strategy: plan", "reads after a program's write"]
    assert all(report.seen[name] for name in hard) and report.seen["payments"] > report.cases


async def test_no_payment_starts_before_the_model_has_seen_a_steer(place):
    report = await run_cases(range(20) if place.startswith("postgresql") else range(20, 80), place, kind=SteeredCase)

    assert report.failed == {}, "See why with: python -m benchmarks.bank_steers --verbose --cases 1 --first-seed SEED"
    assert report.seen["writes after a steer"]


async def test_after_a_whole_undo_the_balance_is_what_it_was(place):
    report = await run_cases(range(100, 140) if place.startswith("postgresql") else range(100), place, kind=UndoCase)

    assert report.failed == {}, "See why with: python -m benchmarks.bank --undos --verbose --cases 1 --first-seed SEED"
    lost_refunds = sum(
        report.seen[f"refund: {how}_{when}"] for how in ("lost", "crash") for when in ("before", "after")
    )
    assert lost_refunds and report.seen["rollbacks"] and report.seen["step: fork"]
