"""One file for each thing that a detector may give beside its boxes."""

from boxdecode.enums import Profile, Task
from boxdecode.tasks.base import TaskPlan
from boxdecode.tasks.centres import LocalPeaks
from boxdecode.tasks.feature_points import FeaturePoints
from boxdecode.tasks.oriented import Oriented
from boxdecode.tasks.pose import Keypoints
from boxdecode.tasks.proposals import BestOfLevels, Proposals, Refinement
from boxdecode.tasks.segmentation import Masks

TASKS: dict[str, tuple[type[TaskPlan], ...]] = {
    Task.DETECTION: (),
    Task.POSE: (Keypoints,),
    Task.SEGMENTATION: (Masks,),
    Task.ORIENTED: (Oriented,),
    Task.SEGMENTATION_POSE: (Masks, Keypoints),
}
# These profiles always run one task, which no value of `task` names.
OWN_TASKS: dict[str, type[TaskPlan]] = {
    Profile.RCNN_PROPOSALS_V1: Proposals,
    Profile.RPN_V1: BestOfLevels,
    Profile.ROI_HEADS_V1: Refinement,
    Profile.CENTERNET_V1: LocalPeaks,
    Profile.SUPERPOINT_V1: FeaturePoints,
}
# In the order of their ports and outputs
ALL_TASKS: tuple[type[TaskPlan], ...] = (Masks, Keypoints, Oriented, *OWN_TASKS.values())
TASK_ROLES = tuple(task.role for task in ALL_TASKS if task.role)
