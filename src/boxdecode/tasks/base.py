"""What a task is, and what an engine gives it to run on."""

from collections.abc import Callable, Sequence
from ctypes import addressof
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from boxdecode.abi.binding import Binding
from boxdecode.abi.job import Job
from boxdecode.abi.scanning import Field
from boxdecode.checks import Array
from boxdecode.families.recipe import Recipe
from boxdecode.kernel_table import load_kernel
from boxdecode.params import Params
from boxdecode.tensors.fields import new_field
from boxdecode.tensors.port import Port
from boxdecode.tensors.spec import TensorSpec
from boxdecode.transform import Transform

Stage = Callable[[], None]
Collector = Callable[[int, Transform], Any]  # from a frame's count and transform to a column of `Detections`


@dataclass
class Mount:
    """One task's place in one engine."""

    recipe: Recipe
    job: Job
    binding: Binding
    output: int  # the index of the task's buffer
    state: Any = None  # Kernels know only its address, so it is kept alive here.
    select: Callable[[], int] | None = None  # the task's own pipeline, in place of the engine's

    def fields(self, role: str) -> list[Field]:
        """A reader of that role's channels for each head."""
        return [new_field(self.binding, level.channels[role], level.anchors) for level in self.recipe.levels]

    def kernel(self, name: str) -> Callable[..., Any]:
        return partial(load_kernel(name), addressof(self.job), addressof(self.state))

    def sieve(self, name: str) -> None:
        """Have that kernel called on each box that is about to be kept."""
        self.job.sieve, self.job.sieve_state = load_kernel(name), addressof(self.state)

    def sieve_before_nms(self, name: str) -> None:
        """Have that kernel called on every candidate. It must run NMS itself."""
        self.job.keeps_all = True
        self.sieve(name)


class TaskPlan:
    """One task of one plan: the channels that it reads, and the stage that fills its output."""

    name: ClassVar[str] = ""  # of its output, and of its column in `Detections`; empty if it adds none
    role: ClassVar[str | None] = None  # of its channels in each head
    options: ClassVar[tuple[str, ...]] = ()  # its own fields of `Params`
    is_geometry: ClassVar[bool] = False  # whether the judge needs its stage to see where objects are
    needs_float_boxes = False
    has_strict_threshold = False  # Then a score that equals the threshold is dropped.
    ports: Sequence[Port] = ()  # those that belong to no head

    def __init__(self, params: Params, ports: Sequence[Port]) -> None:
        """Refuses what the task cannot do."""
        self.params = params

    def with_rules(self, params: Params) -> Params:
        """The plan's settings, once the profile's defaults are in, with any rules of the task's."""
        return params

    def scratch_bytes(self, recipe: Recipe) -> int:
        """The scratch that it needs, if that grows with the number of anchors."""
        return 0

    def check_transform(self, transform: Transform) -> None:
        """Refuses one through which its results cannot be mapped."""

    def width(self, own_port: Port | None) -> int:
        """Its channels for each anchor, given the port if it has one to itself."""
        raise NotImplementedError

    def spec(self, dtype: str, *shape: int) -> TensorSpec:
        return TensorSpec((self.params.max_detections, *shape), np.dtype(dtype))

    @property
    def output(self) -> TensorSpec:
        """What `execute` fills."""
        raise NotImplementedError

    def with_output(self, specs: dict[str, TensorSpec]) -> dict[str, TensorSpec]:
        """The plan's outputs by name, from those before it."""
        return specs | {self.name: self.output} if self.name else specs

    def mount(self, mount: Mount) -> Stage | None:
        """Reserve its scratch. Returns what is to run after the boxes are selected, if anything is."""
        raise NotImplementedError

    @property
    def buffer(self) -> TensorSpec:
        """What it fills for a `Decoder`."""
        return self.output

    def collector(self, mount: Mount, buffer: Array) -> Collector:
        """In place of `mount`, for a `Decoder`."""
        stage = self.mount(mount)

        def collect(count: int, _transform: Transform) -> Array:
            if stage:
                stage()
            return buffer[:count].copy()

        return collect
