"""Handling Ctrl-C and SIGTERM, so that a long job can keep its work before it ends."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator


class Interrupted(KeyboardInterrupt):
    """A signal stopped the job."""

    def __init__(self, signal_number: int) -> None:
        super().__init__()
        self.exit_status = 128 + signal_number


@contextlib.contextmanager
def handled_by(handler: Callable[[int], None]) -> Iterator[None]:
    """Within this block, SIGINT, SIGTERM and the SIGHUP of a closed terminal call `handler`.

    Outside the main thread this does nothing, because Python lets only that thread set handlers.
    """
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGINT, signal.SIGTERM] if is_main else []
    if is_main and hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)  # Under nohup it is ignored, and must stay so.
    before = {each: signal.signal(each, lambda number, _: handler(number)) for each in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier or signal.SIG_DFL)


def interrupting_once() -> contextlib.AbstractContextManager[None]:
    """The first signal raises `Interrupted`. Later ones are ignored, so that clean-up finishes."""
    received: list[int] = []

    def interrupt(number: int) -> None:
        received.append(number)
        if len(received) == 1:
            raise Interrupted(number)

    return handled_by(interrupt)
