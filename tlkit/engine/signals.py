"""Ctrl-C and SIGTERM as exceptions, which wait while the weights are being changed or saved."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


class Signals:
    def __init__(self) -> None:
        self._received: int | None = None
        self._held = False

    def _receive(self, number: int, frame: Any) -> None:
        # A terminal and a launcher may each send one, and the second must not cut the first one's save short.
        if self._received is None:
            self._received = number
            if not self._held:
                self._raise()

    def _raise(self) -> None:
        if self._received is not None:
            raise KeyboardInterrupt if self._received == signal.SIGINT else SystemExit(128 + self._received)

    @contextmanager
    def held(self) -> Iterator[None]:
        was_held, self._held = self._held, True
        try:
            yield
        finally:
            self._held = was_held
        if not was_held:
            self._raise()

    def agree(self, largest: Callable[[float], float]) -> bool:
        """Take on a signal that any process has received, and tell whether there is one."""
        if number := int(largest(self._received or 0)):
            self._received = number
        return bool(number)


@contextmanager
def signals() -> Iterator[Signals]:
    """Python gives signals to the main thread alone. One that the caller ignores stays ignored."""
    receiver = Signals()
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                stack.callback(signal.signal, number, signal.signal(number, receiver._receive))
        yield receiver
