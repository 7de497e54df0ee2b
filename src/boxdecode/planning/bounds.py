"""The tables for skipping cells: how far a head's bound may lie from its classes, and its cutoff."""

from boxdecode import checks
from boxdecode.abi.job import Rule
from boxdecode.enums import ScoreActivation
from boxdecode.errors import BoxDecodeError
from boxdecode.families.recipe import Level, Recipe
from boxdecode.params import Params
from boxdecode.planning.gates import GatePlan
from boxdecode.planning.strips import plan_sweep
from boxdecode.records import record
from boxdecode.tensors import tables
from boxdecode.tensors.dtypes import is_quantized
from boxdecode.tensors.port import Port
from boxdecode.tensors.quantization import value_range

# The range that is compared, and the least step. A runtime's floats may have been 8-bit codes.
_LOGITS, _PROBABILITIES = (-10.0, 10.0, 1 / 4), (0.0, 1.0, 1 / 255)
_ROUNDING = 1 + 2**-10  # of the kernel's float32 comparisons


@record
class BoundPlan:
    """One head's `Bound`. Its gate has no cutoff if the head is to be scanned in full."""

    gate: GatePlan
    low: float
    high: float
    slack: float
    sum_slack: float
    most_visits: int  # Past this, the full scan is quicker.


def check_bounds(params: Params, recipe: Recipe) -> None:
    named = [head.bound_input is not None for head in params.heads]
    if params.skip_cells and not any(named):
        rule = "no tensor holds each cell's best score or its sum of scores, so leave it off"
        raise checks.refusal("skip_cells", True, f"{rule}; cut's best_score adds one")
    if any(named) and not all(named):
        raise BoxDecodeError("heads", "only some have a bound_input; give one for each, or for none")
    if any(named) and not (takes_bounds(recipe) and all("bound" in one.channels for one in recipe.levels)):
        reason = f"got a bound_input, but these scores of {params.profile} are not the classes' alone"
        raise BoxDecodeError("heads", f"{reason}; leave it out")


def takes_bounds(recipe: Recipe) -> bool:
    """An objectness gates the scan already, and a background would be every cell's best class."""
    return recipe.rule == Rule.CLASS and recipe.background is None


def _extent(port: Port, is_sigmoid: bool) -> tuple[float, float, float]:
    """The values between which it does not saturate, and its step."""
    low, high, step = _LOGITS if is_sigmoid else _PROBABILITIES
    if not is_quantized(port.dtype):
        return low, high, step
    least, greatest = value_range(port.dtype, port.quantization)
    return max(low, least), min(high, greatest), max(step, port.quantization.scale)


def plan_bound(params: Params, level: Level) -> BoundPlan:
    """Rounding or truncation moves each tensor by at most its step. The cutoff leaves room for both."""
    is_sigmoid = params.score_activation == ScoreActivation.SIGMOID
    bound, scores = level.channels["bound"], level.channels["scores"]
    lows, highs, steps = zip(_extent(scores.port, is_sigmoid), _extent(bound.port, is_sigmoid), strict=True)
    low, high, slack = max(lows), min(highs), sum(steps) * _ROUNDING
    least = min(tables.least_passing_value(params.least_threshold, is_sigmoid), high) - slack * _ROUNDING
    helps = least > low and scores.count > 1
    cutoff = tables.raw_cutoff(bound.port.dtype, bound.port.quantization, least) if helps else None
    strips, windows = plan_sweep(bound.port, [bound.numbers(level.anchors)])
    strips = strips.copy()
    strips["probes"] = 0  # Every bound is read, so a first rough look would save nothing.
    gate = GatePlan(bound.port, checks.frozen(strips), windows, cutoff, None)
    return BoundPlan(gate, low, high, slack, scores.count * steps[0] / 2, 64 + level.anchor_count // 32)
