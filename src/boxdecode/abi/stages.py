"""The state of each task's stage."""

import ctypes
from collections.abc import Callable

from boxdecode.abi.job import Queue
from boxdecode.abi.scanning import Field
from boxdecode.abi.spans import F32, I32, U8, Span, struct

CHUNK = 16  # channels
PARTS = 4
PLANE_PIXELS = 32
BYTE_LANES = 32
# All masks are made a band of about this many pixels at a time, while that part of the basis is in cache.
BAND_PIXELS = 1536
# A crop is a row of integers: left, top, right and bottom in the image, the same in the basis, and the
# index of its first logit.
CROP_FIELDS = 9
PAINT_LANES = 16  # Each crop's logits, and the scratch, are padded by this many.


@struct
class Points(ctypes.Structure):
    """Keypoints, by the rule that `KeypointRule` gives."""

    output: int
    fields: Span[Field]  # by head
    weight: F32
    shift: F32
    gain: F32
    is_sigmoid: bool
    is_in_pixels: bool  # Then the stride is 1, whatever the boxes' is.
    keypoints: int
    channels: int  # of one keypoint: 3, or 2 if it has no visibility
    values: Span[F32]
    has_points: Span[U8]  # by class; empty if all have them


@struct
class Quotas(ctypes.Structure):
    output: int
    areas: Span[F32]  # the least of each pyramid level but the first
    counts: Span[I32]
    quota: int


@struct
class HeatMap(ctypes.Structure):
    field: Field  # one class, which is given as the anchor
    value: Span[F32]


@struct
class Regions(ctypes.Structure):
    """A second stage's scratch. A candidate's index is its proposal's, shifted, and then its class."""

    deltas: Field  # one class's, which is given as the anchor
    shift: int
    queue: Queue
    # For one batch
    rows: Span[F32]
    terms: Span[F32]
    batch: Span[int]


CELL = 8  # the side of a SuperPoint cell, in pixels
POINT_LANES = 16  # One vector holds a row of a point's window.
POINTS, DESCRIPTORS = 0, 2  # outputs, in the places of boxes and class ids


BAND_CELLS = 64


@struct
class Band(ctypes.Structure):
    """Reads cells in order. From planes it loads a run at a time, or their lines would evict each other."""

    run: Field  # one channel, given as the anchor, of neighbouring cells; empty without planes
    planes: Span[F32]  # `BAND_CELLS` for each of a vector's channels
    cells: Span[F32]  # the run, with each cell's channels together, padded with zeros to whole vectors
    row_step: int  # Where rows adjoin, they are read as one, and this is their length; otherwise 0.
    y: int  # of the run that is loaded, or -1
    x: int


@struct
class PointSearch(ctypes.Structure):
    """SuperPoint's scratch."""

    columns: int
    rows: int
    shift: int  # A pixel's index is its cell's row, shifted; then its column; then 6 bits of channel.
    radius: int
    border: int
    map: Span[F32]  # the scores of pixels that are still open, with a margin of `radius`; otherwise 0 or less
    pitch: int
    queue: Queue
    slots: Span[I32]  # by cell: where its descriptor is among `cells`
    cells: Span[F32]  # each padded with zeros to whole vectors
    gains: Span[F32]  # what gives each of those a length of 1
    blend: Span[F32]
    row: Span[F32]  # one cell's logits
    logits: Band
    descriptors: Band


@struct
class Product(ctypes.Structure):
    """How one head's coefficients meet the basis. Heads may differ in dtype."""

    coefficients: Field
    fill: Callable[[Basis, int, int, int, int, Span[F32]], None]
    is_integer: bool  # Then both are read unscaled, and the logit is scaled instead.
    basis_scale: F32
    logit_scale: F32


@struct
class Basis(ctypes.Structure):
    """The masks' basis, and the scratch for one mask."""

    output: int
    field: Field
    width: int
    height: int
    x_scale: F32  # basis pixels to a model pixel
    y_scale: F32
    walk: int
    run_width: int  # Pixels are `pitch` bytes apart within each run of this many.
    pitch: int
    band_rows: int
    products: Span[Product]  # by head
    # One mask's state
    coefficients: Span[F32]  # padded with zeros to whole vectors, as is `pixel`
    weights: Span[U8]  # the same, as int16 if they are integers
    logit_scale: F32
    bias: int  # what the basis's zero point adds to an integer sum
    offsets: Span[int]
    pixel: Span[F32]
    partials: Span[F32]  # a row for each of the `PARTS`
    band_logits: Span[F32]  # some rows of its crop
    band_bytes: Span[U8]
    saturation: F32  # the least logit whose sigmoid is 1


@struct
class Sampling(ctypes.Structure):
    """Image pixel i samples the basis at `i * gain + shift`."""

    gain: float
    shift: float


@struct
class Canvas(ctypes.Structure):
    columns: Sampling
    rows: Sampling
    crops: Span[int]
    logits: Span[F32]
    blend: Span[F32]  # one image row, at the basis's columns
    runs: Span[int]  # the ends of one row's runs
    runs_above: Span[int]


# A Gaussian's spread is the sum of its variances. Spreads of one size lie within a factor of 4.
SPREAD_SIZES, LEAST_SPREAD_POWER = 32, -8
PROBIOU_EPSILON = 1e-7


@struct
class Gaussian(ctypes.Structure):
    """An oriented box as ProbIoU sees it: a centre and a covariance."""

    x: float
    y: float
    xx: float
    yy: float
    xy: float
    root: float  # of the covariance's determinant
    label: int
    older: int  # the next in its chain, counted from 1


@struct
class Rotations(ctypes.Structure):
    """Oriented boxes, and all that NMS has seen of them in this frame."""

    output: int
    fields: Span[Field]  # by head
    angle: Span[F32]
    is_sigmoid: bool
    turns_about_cell: bool
    limit: float  # Boxes at a smaller Bhattacharyya distance overlap too much. 0 for no NMS.
    spread_ratio: float  # Boxes whose spreads differ by a greater factor never overlap too much.
    cells_per_pixel: Span[float]  # by size
    newest: Span[I32]  # in each chain
    seen: Span[Gaussian]
    count: int
    sizes: int  # a bit for each that has been seen
