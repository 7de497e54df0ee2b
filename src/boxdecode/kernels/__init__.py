"""The compiled stages, one to a file. They trust their tables, which the plan has checked.

bind -> scan -> scores -> order -> boxes -> nms, rotations, quotas -> publish, keypoints, masks.
`select` runs the middle. `peaks` serves the scan, `chains` and `grids` serve NMS,
and `read` and `storage` serve them all.
"""
