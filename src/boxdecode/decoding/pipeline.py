"""Run a plan into `Detections`, for any number of threads."""

from collections.abc import Mapping
from typing import Any

from boxdecode.checks import Size
from boxdecode.decoding.worker import Worker
from boxdecode.engine.binding import Wiring
from boxdecode.plan import Plan
from boxdecode.results.detections import Detections
from boxdecode.transform import Transform


class Pipeline:
    """Each call borrows an idle worker, or makes one."""

    def __init__(self, plan: Plan, wiring: Wiring, names: Mapping[int, str] | None) -> None:
        self.plan, self.wiring, self._names = plan, wiring, names
        self._idle = [Worker(plan, wiring, names)]

    def __reduce__(self) -> tuple[Any, ...]:
        return Pipeline, (self.plan, self.wiring, self._names)

    def run(
        self, arrays: tuple[Any, ...], image_size: Size | None, transform: Transform | None
    ) -> Detections | None:
        try:
            worker = self._idle.pop()
        except IndexError:
            worker = Worker(self.plan, self.wiring, self._names)
        try:
            return worker.run(arrays, image_size, transform)
        finally:
            self._idle.append(worker)
