"""One file for each thing that a detector may give beside its boxes."""

from boxdecode.enums import Task
from boxdecode.tasks.base import TaskPlan
from boxdecode.tasks.oriented import Oriented
from boxdecode.tasks.pose import Keypoints
from boxdecode.tasks.proposals import Proposals
from boxdecode.tasks.segmentation import Masks

TASKS: dict[str, tuple[type[TaskPlan], ...]] = {
    Task.DETECTION: (),
    Task.POSE: (Keypoints,),
    Task.SEGMENTATION: (Masks,),
    Task.ORIENTED: (Oriented,),
    Task.SEGMENTATION_POSE: (Masks, Keypoints),
}
ALL_TASKS = (Masks, Keypoints, Oriented, Proposals)  # in the order of their ports and outputs
TASK_ROLES = tuple(task.role for task in ALL_TASKS if task.role)
