"""Starts actors, and replaces those that fail.

Ray's `max_restarts` would rerun a worker's constructor with the same seed, and the replay buffer
would then drop its games as duplicates.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Concatenate

from go_engine.common.errors import KosumiError
from kosumi.config.farm_settings import FarmSettings
from kosumi.farm.actor_table import ActorTable
from kosumi.farm.actors import ActorLostError, ManagedActor, RoleFactory
from kosumi.farm.cluster import POLL_SECONDS, list_alive_nodes
from kosumi.farm.placement import ActorPlacement
from kosumi.farm.restart_policy import RestartPolicy

logger = logging.getLogger(__name__)


class ActorSupervisor:
    def __init__(self, settings: FarmSettings) -> None:
        self.table = ActorTable()
        self._settings = settings

    def create_actor(self, placement: ActorPlacement) -> ManagedActor[Any]:
        return ManagedActor(placement, self.table, self._settings)

    def create_restart_policy(self) -> RestartPolicy:
        return RestartPolicy(self._settings.crash_limit)


async def wait_for_restart(
    policy: RestartPolicy, error: ActorLostError, placements: Sequence[ActorPlacement]
) -> None:
    """Count the failure, then sleep with exponential backoff.

    The failure is not counted if a node in `placements` has left the cluster.

    Raises:
        KosumiError: after `farm.crash_limit` consecutive failures.
    """
    alive_nodes = await asyncio.to_thread(list_alive_nodes)
    if any(placement.node.id not in alive_nodes for placement in placements):
        await asyncio.sleep(POLL_SECONDS)  # until the next placement plan
        return
    policy.record_failure(error.uptime_seconds)
    if not policy.should_restart:
        message = f"{error.placement} failed {policy.crash_limit} times in a row: {error}"
        raise KosumiError(message) from error
    logger.warning("replacing %s: %.120s", error.placement, error)
    await asyncio.sleep(policy.backoff_seconds)


class SupervisedActor[Role]:
    """A placement that always has an actor: a failed call is retried on a replacement."""

    def __init__(
        self,
        supervisor: ActorSupervisor,
        placement: ActorPlacement,
        create_factory: Callable[[], RoleFactory[Role]],
    ) -> None:
        """`create_factory` is called for each new role, so it can supply a new seed."""
        self._supervisor = supervisor
        self._placement = placement
        self._create_factory = create_factory
        self._restart_policy = supervisor.create_restart_policy()
        self._actor: ManagedActor[Role] | None = None
        self._lock = asyncio.Lock()

    @property
    def current(self) -> ManagedActor[Role] | None:
        """The actor, unless it is starting or being replaced."""
        return self._actor if self._actor is not None and self._actor.is_ready else None

    async def start(self) -> None:
        await self.run_with_retry(lambda _: asyncio.sleep(0))

    async def call[**P, Result](
        self, method: Callable[Concatenate[Role, P], Result], *args: P.args, **kwargs: P.kwargs
    ) -> Result:
        return await self.run_with_retry(lambda actor: actor.call(method, *args, **kwargs))

    async def call_by_reference[**P, Result](
        self, method: Callable[Concatenate[Role, P], Result], *args: P.args, **kwargs: P.kwargs
    ) -> Result:
        return await self.run_with_retry(
            lambda actor: actor.call_by_reference(method, *args, **kwargs)
        )

    def close(self) -> None:
        if self._actor is not None:
            self._actor.kill()
            self._actor = None

    async def run_with_retry[Result](
        self, operation: Callable[[ManagedActor[Role]], Awaitable[Result]]
    ) -> Result:
        """Await `operation` on the actor, and again on each replacement until it succeeds."""
        async with self._lock:
            while True:
                try:
                    return await operation(await self._ensure_actor())
                except ActorLostError as error:
                    self.close()
                    await wait_for_restart(self._restart_policy, error, [self._placement])

    async def _ensure_actor(self) -> ManagedActor[Role]:
        if (actor := self.current) is None:
            self.close()  # an actor whose start was cancelled
            self._actor = actor = self._supervisor.create_actor(self._placement)
            await actor.build_role(self._create_factory())
        return actor
