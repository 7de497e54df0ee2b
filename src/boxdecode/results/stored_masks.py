"""Masks that were stored as COCO's run lengths."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array, Size
from boxdecode.results.mask_crops import MaskCrop


def run_ends(text: str, image_size: Size) -> Array:
    """Where each run ends. It undoes `run_lengths`, and raises `ValueError` for other text."""
    groups = np.frombuffer(text.encode("ascii"), np.uint8).astype(np.int64) - 48
    lasts = np.flatnonzero(groups < 32)
    if not len(lasts) or lasts[-1] != len(groups) - 1 or groups.min() < 0 or groups.max() > 63:
        raise ValueError("these are no run lengths")
    firsts = np.append(0, lasts[:-1] + 1)
    shifts = 5 * (np.arange(len(groups)) - firsts.repeat(lasts - firsts + 1))
    digits = groups & 31
    digits[lasts] -= 2 * (digits[lasts] & 16)  # The last group has the sign.
    counts = np.add.reduceat(digits << shifts, firsts)
    counts[1::2], counts[2::2] = counts[1::2].cumsum(), counts[2::2].cumsum()
    if counts.min() < 0 or sum(counts.tolist()) != image_size[0] * image_size[1]:
        raise ValueError("the runs do not fill the image")
    ends: Array = counts.cumsum()
    return ends


@dataclass(frozen=True)
class StoredMasks:
    """Each mask's `run_ends`, which become pixels only inside its own box."""

    ends: Sequence[Array]
    image_size: Size

    def __getitem__(self, picks: Array) -> StoredMasks:
        return replace(self, ends=[self.ends[index] for index in picks.tolist()])

    def _crop(self, index: int) -> MaskCrop:
        ends, height = self.ends[index], self.image_size[1]
        edges = ends[: len(ends) // 2 * 2].reshape(-1, 2)  # where the runs of ones start and stop
        if not len(edges := edges[edges[:, 0] < edges[:, 1]]):
            return MaskCrop(0, 0, np.zeros((0, 0), bool))
        columns, rows = np.divmod(edges - [0, 1], height)  # of each run's first and last pixel
        wraps = (columns[:, 0] != columns[:, 1]).any()
        top, bottom = (0, height) if wraps else (int(rows.min()), int(rows.max()) + 1)
        left, tall = int(columns[0, 0]), bottom - top
        size = (int(columns[-1, 1]) + 1 - left) * tall
        checks.within_byte_limit("mask", size, "one mask's crop", "use a smaller image")
        places = (columns - left) * tall + rows - top + [0, 1]
        lengths = np.diff(np.concatenate([[0], places.ravel(), [size]]))
        pixels = (np.arange(len(lengths)) % 2 == 1).repeat(lengths).reshape(-1, tall).T
        return MaskCrop(left, top, np.ascontiguousarray(pixels))

    def cropper(self) -> Callable[[int], MaskCrop]:
        return self._crop
