"""Run a plan into `Detections`, for any number of threads."""

from typing import Any

from boxdecode.checks import Size
from boxdecode.decoder.worker import Setup, Worker
from boxdecode.results.detections import Detections
from boxdecode.transform import Transform


class WorkerPool:
    """Each call borrows an idle worker, or makes one."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.plan = setup, setup.plan
        self._idle = [Worker(setup)]

    def __reduce__(self) -> tuple[Any, ...]:
        return WorkerPool, (self.setup,)

    def run(
        self, arrays: tuple[Any, ...], image_size: Size | None, transform: Transform | None
    ) -> Detections | None:
        try:
            worker = self._idle.pop()
        except IndexError:
            worker = Worker(self.setup)
        try:
            return worker.run(arrays, image_size, transform)
        finally:
            self._idle.append(worker)
