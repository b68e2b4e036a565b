"""A condition variable for the driver's coroutines, which share one thread and need no lock."""

import asyncio
from collections.abc import Callable


class Notifier:
    def __init__(self) -> None:
        self._waiters: dict[asyncio.Event, Callable[[], object]] = {}

    def notify_all(self) -> None:
        """Wake each `wait_until` whose condition holds. Waking the others would cost far more."""
        for event, condition in self._waiters.items():
            if condition():
                event.set()

    async def wait_until(self, condition: Callable[[], object]) -> None:
        while not condition():
            event = asyncio.Event()
            self._waiters[event] = condition
            try:
                await event.wait()
            finally:
                del self._waiters[event]
