"""Makes joblib's worker processes report what they meet. The first observed run imports this.

joblib pickles a batch only to send it to another process, and unpickles its results only when they come back.
"""

from collections.abc import Callable
from typing import Any

from joblib.parallel import BatchedCalls

from livescope._native.observe import receive_report, run_task, send_task

_reduce_plain = BatchedCalls.__reduce__


def _reduce(batch: Any) -> Any:
    task = send_task()
    build, arguments = _reduce_plain(batch)
    return (build, arguments) if task is None else (_ObservedBatch, (task, build, arguments))


class _ObservedBatch:
    def __init__(self, task: bytes, build: Callable[..., Any], arguments: tuple[object, ...]) -> None:
        self._task, self._batch = task, build(*arguments)

    def __call__(self) -> "_Reported":
        return _Reported(*run_task(self._task, self._batch))


class _Reported:
    """Arrives in the parent as the plain results."""

    def __init__(self, results: object, report: bytes) -> None:
        self._parts = results, report

    def __reduce__(self) -> tuple[object, ...]:
        return receive_report, self._parts


BatchedCalls.__reduce__ = _reduce
