"""Try each reading on the sample, and keep those that it bears out best."""

from collections.abc import Sequence

from boxdecode.errors import BoxDecodeError
from boxdecode.exports.matching import numbers
from boxdecode.exports.matching.geometry import Proof
from boxdecode.exports.matching.own_rules import BENCHES, USUAL
from boxdecode.exports.matching.trial import Trial
from boxdecode.exports.reading import Reading, Request
from boxdecode.records import record


@record
class Verdict:
    """What a sample shows about one reading."""

    reading: Reading
    objection: BoxDecodeError | None = None
    rules_passed: int = 0  # before the objection
    proof: Proof = Proof.NONE
    is_blank: bool = False  # The sample is constant, and so shows nothing.
    sees_objects: bool = False


def judge(request: Request, reading: Reading) -> Verdict:
    trial, passed, bench = Trial(request, reading), 0, BENCHES.get(reading.profile, USUAL)
    try:
        for rule in numbers.RULES_OF_STORAGE if trial.is_blank else bench.rules:
            if objection := next(rule(trial), None):
                return Verdict(reading, BoxDecodeError(*objection), passed)
            passed += 1
    except BoxDecodeError as refusal:  # It cannot even be planned.
        return Verdict(reading, refusal, passed)
    if trial.is_blank or trial.lacks_proposals:
        return Verdict(reading, is_blank=True)
    proof, sees_objects = bench.finding(trial)
    return Verdict(reading, proof=proof, sees_objects=sees_objects)


def _nearness(verdict: Verdict) -> tuple[bool, bool, int]:
    is_ruined = verdict.rules_passed == numbers.RULES.index(numbers.steps_are_fine)
    return not verdict.reading.is_rare, is_ruined, verdict.rules_passed


def strongest_objection(verdicts: Sequence[Verdict]) -> BoxDecodeError:
    """That to the usual reading which came nearest to passing, unless quantization has ruined the sample."""
    objection = max((verdict for verdict in verdicts if verdict.objection), key=_nearness).objection
    assert objection
    return objection


def best_of(verdicts: Sequence[Verdict], *, must_choose: bool, is_proved: bool = False) -> list[Verdict]:
    """Of those that stand. Until a frame has objects, one that nothing speaks for may yet be right."""
    standing = [verdict for verdict in verdicts if not verdict.objection]
    proof = max((verdict.proof for verdict in standing), default=Proof.NONE)
    best = [verdict for verdict in standing if verdict.proof == proof]
    usual = [verdict for verdict in best if not verdict.reading.is_rare]
    if proof == Proof.SHOWN or is_proved or all(verdict.reading.is_rare for verdict in verdicts):
        return best
    if proof == Proof.LIKELY:
        return usual or best
    is_open = usual and not must_choose and not any(verdict.sees_objects for verdict in standing)
    return usual + [verdict for verdict in best if verdict.reading.is_rare and is_open]
