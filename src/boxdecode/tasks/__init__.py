"""One file for each thing that a detector may give beside its boxes."""

from boxdecode.enums import Task
from boxdecode.tasks.base import TaskPlan
from boxdecode.tasks.pose import Keypoints
from boxdecode.tasks.proposals import Proposals
from boxdecode.tasks.segmentation import Masks

TASKS: dict[str, tuple[type[TaskPlan], ...]] = {
    Task.DETECTION: (),
    Task.POSE: (Keypoints,),
    Task.SEGMENTATION: (Masks,),
}
ALL_TASKS = (Keypoints, Masks, Proposals)
