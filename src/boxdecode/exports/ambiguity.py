"""Tell the user how several readings differ, and which argument would choose among them."""

from collections.abc import Mapping, Sequence
from typing import Any

from boxdecode.errors import BoxDecodeError
from boxdecode.exports.options import STATEMENTS, as_arguments
from boxdecode.exports.reading import Candidate, Reading

_MOST_LISTED = 6


def _statements(candidate: Candidate) -> dict[str, Any]:
    return {"export": candidate.export} | {name: candidate.reading.choices.get(name) for name in STATEMENTS}


def differences(candidates: Sequence[Candidate]) -> list[str]:
    """The options on which they disagree."""
    rows = [_statements(candidate) for candidate in candidates]
    return [name for name in rows[0] if len({row[name] for row in rows}) > 1]


def _only(statements: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: statements[name] for name in names if statements[name] is not None}


def ambiguity(candidates: Sequence[Candidate]) -> BoxDecodeError:
    names = differences(candidates)
    if not names:
        return twins(candidates[0].reading, candidates[1].reading)
    ways = dict.fromkeys(as_arguments(_only(_statements(candidate), names)) for candidate in candidates)
    reason = f"the outputs fit more than one reading ({' | '.join(list(ways)[:_MOST_LISTED])})"
    return BoxDecodeError(names[0], f"{reason}; give {names[0]} to choose")


def twins(one: Reading, other: Reading) -> BoxDecodeError:
    """For readings that make the same choices, and differ only in where their parts lie."""
    for ours, theirs in zip(one.parts, other.parts, strict=False):
        if ours.output is not theirs.output:
            reason = f"{ours.output.field} and {theirs.output.field} cannot be told apart"
            mend = 'give each output\'s role, as in roles=["boxes", "scores", ...]'
            return BoxDecodeError("roles", f"{reason}; {mend}")
    return BoxDecodeError("axis_order", 'the basis fits both ways; give "channels_first" or "channels_last"')
