"""SuperPoint: a softmax over each cell's pixels, and descriptors in the place of boxes."""

from collections.abc import Sequence

from boxdecode import checks
from boxdecode.abi.stages import CELL
from boxdecode.enums import Resize, ScoreActivation
from boxdecode.errors import BoxDecodeError
from boxdecode.families.rcnn import only_head
from boxdecode.families.recipe import Family, Level, Recipe, Roles, share_channels
from boxdecode.params import Params

NO_POINT = CELL * CELL  # the channel after the pixels'


def _prepare(params: Params, heads: Sequence[Roles]) -> Recipe:
    head = only_head(params, heads)
    port = head["boxes"].port
    if params.num_classes != 1:
        raise checks.refusal("num_classes", params.num_classes, "points have one class, so give 1")
    if port == head["scores"].port:
        raise BoxDecodeError("heads", f"got port {port.index} twice; give the descriptors as boxes_input")
    if params.model_input_size != (size := (CELL * port.grid[1], CELL * port.grid[0])):
        rule = f"each cell of {port.field} is {CELL} pixels square, so give {size}"
        raise checks.refusal("model_input_size", params.model_input_size, rule)
    channels = share_channels(params, head, {"boxes": port.channels, "scores": NO_POINT + 1})
    return Recipe([Level(channels, (CELL, CELL))], "corners", background=NO_POINT)  # No formula is run.


SUPERPOINT = Family(_prepare, activations=(ScoreActivation.SOFTMAX,), resize=Resize.STRETCH, iou=None)
