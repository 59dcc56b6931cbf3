"""Scoring a lane's trials. The JSON is a public contract: add to it, rename nothing."""

from collections import Counter
from collections.abc import Sequence
from math import comb, sqrt
from statistics import NormalDist, fmean
from typing import Any

from dispatcher.domain.budget import Spend
from dispatcher.evaluation.trial import Trial

_Z = NormalDist().inv_cdf(0.975)


def wilson(passed: int, trials: int) -> tuple[float, float]:
    """Return the 95% Wilson interval of a pass rate.

    Unlike the normal approximation, it holds for few trials and at 0% or 100%.
    """
    centre = passed + _Z**2 / 2
    half_width = _Z * sqrt(passed * (trials - passed) / trials + _Z**2 / 4)
    low, high = ((centre + sign * half_width) / (trials + _Z**2) for sign in (-1, 1))
    return round(max(low, 0), 4), round(min(high, 1), 4)


def pass_at_k(k: int, passed: int, trials: int) -> float:
    """Return the chance that, of k of these trials drawn at random, at least one passed."""
    return 1 - comb(trials - passed, k) / comb(trials, k)


def pass_hat_k(k: int, passed: int, trials: int) -> float:
    """Return pass^k: the chance that, of k of these trials drawn at random, all passed."""
    return comb(passed, k) / comb(trials, k)


def score(lane: str, planned: Sequence[Trial]) -> dict[str, Any]:
    """Return one lane's figures. Only the trials that have a grade are scored."""
    scored = [trial for trial in planned if trial.grade]
    verdicts = Counter(trial.verdict for trial in planned)
    passed = [trial for trial in scored if trial.verdict == "passed"]
    unfinished = [trial for trial in scored if trial.verdict not in ("passed", "false_done")]
    green = sum(trial.is_green for trial in unfinished)
    tries = Counter(trial.fixture.name for trial in scored)
    passes = Counter(trial.fixture.name for trial in passed)
    k = min(tries.values(), default=0)  # the largest k for which every scored fixture has enough trials
    spend = sum((trial.spend for trial in scored), Spend())
    cost = spend.usage.cost_usd
    return {
        "lane": lane,
        "trials": len(scored),
        "passed": len(passed),
        "pass_rate": len(passed) / len(scored) if scored else None,
        "interval": wilson(len(passed), len(scored)) if scored else None,
        "k": k,
        "pass_at_k": fmean(pass_at_k(k, passes[name], n) for name, n in tries.items()) if k else None,
        "pass_hat_k": fmean(pass_hat_k(k, passes[name], n) for name, n in tries.items()) if k else None,
        "false_done": verdicts["false_done"],
        "unclaimed_correct": verdicts["unclaimed_correct"],
        "rescued_by_nudge": sum(trial.nudges > 0 for trial in passed),
        "unfinished": len(unfinished),
        "unfinished_green": green,
        "unfinished_green_share": green / len(unfinished) if unfinished else None,
        "failure_modes": Counter(
            t.ending.failure_mode or t.ending.disposition for t in unfinished if t.ending
        ),
        "infra": sum(len(trial.infra_runs) for trial in planned),
        "not_scored": len(planned) - len(scored),
        "iterations": spend.iterations,
        "input_tokens": spend.usage.input_tokens,
        "output_tokens": spend.usage.output_tokens,
        "cost_usd": cost,
        "cost_per_pass_usd": cost / len(passed) if passed and cost is not None else None,
        "seconds": round(spend.seconds, 3),
    }


def score_proposals(lane: str, planned: Sequence[Trial]) -> dict[str, Any]:
    """Return the figures for the lane that clarified these trials."""
    scored = [trial for trial in planned if trial.grade]
    proposals = [trial.proposal for trial in scored if trial.proposal]
    checks = [check for proposal in proposals for check in proposal.checks]
    right = [check.passed for check in checks if check.is_right]
    wrong = [not check.passed for check in checks if not check.is_right]
    return {
        "lane": lane,
        "trials": len(scored),
        "proposals": len(proposals),
        "with_gate": sum(bool(proposal.gates) for proposal in proposals),
        "sound": sum(bool(proposal.is_sound) for proposal in proposals),
        "right_patches": len(right),
        "right_patches_passed": sum(right),
        "wrong_patches": len(wrong),
        "wrong_patches_failed": sum(wrong),
    }
