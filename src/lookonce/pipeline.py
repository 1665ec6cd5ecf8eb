"""Running a function on several items at once, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def in_order(
    function: Callable[[Item], Outcome],
    items: Iterable[Item],
    workers: int,
    urgent: Callable[[Item], bool] = lambda item: False,
) -> Iterator[Outcome]:
    """`map` on threads. No item is read ahead of an `urgent` one's outcome."""
    pending: deque[Future[Outcome]] = deque()
    pool, source = ThreadPoolExecutor(workers, "lookonce"), iter(items)
    try:
        while True:
            try:
                item = next(source)
            except StopIteration:
                break
            except Exception:  # What was read before the fault still counts.
                yield from (future.result() for future in pending)
                raise
            pending.append(pool.submit(function, item))
            while pending and (len(pending) > 2 * workers or pending[0].done() or urgent(item)):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
