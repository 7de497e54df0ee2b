"""One frame's points and descriptors."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from boxdecode import checks
from boxdecode.checks import Array, Size


def picks_of(count: int, index: Any) -> Array:
    """The positions, among that many rows, that an index selects."""
    picks: Array = np.atleast_1d(np.arange(count)[index])
    if picks.ndim != 1:  # NumPy takes True, False and None as a new axis.
        raise checks.refusal("index", index, "give positions, a slice, or a bool for each detection")
    return picks


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Features:
    """One frame's N points: parallel arrays that belong to this object, best first.

    Attributes:
        xy: float32 (N, 2), in pixels of the original image.
        confidence: float32 (N,).
        descriptors: float32 (N, D), each of length 1.
        image_size: The original's (width, height).

    Example:
        features = decoder(outputs, image=frame)
        likeness = features[:500].descriptors @ earlier.descriptors.T
    """

    xy: Array
    confidence: Array
    descriptors: Array
    image_size: Size

    def __len__(self) -> int:
        return len(self.confidence)

    def __getitem__(self, index: Any) -> Features:
        """A copy of some points.

        Args:
            index: a position, a slice, a list of positions or a bool (N,) array.

        Example:
            best = features[:500]
        """
        picks = picks_of(len(self), index)
        return Features(self.xy[picks], self.confidence[picks], self.descriptors[picks], self.image_size)

    def arrays(self) -> dict[str, Array]:
        """The three arrays, by the names of their attributes."""
        return {"xy": self.xy, "confidence": self.confidence, "descriptors": self.descriptors}

    def __repr__(self) -> str:
        (width, height), length = self.image_size, self.descriptors.shape[1]
        return f"Features: {len(self)} in {width} x {height}, with descriptors of {length}"
