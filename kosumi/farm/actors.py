"""Typed handles for roles that run as Ray actors.

A call names the role's method itself, so mypy checks its arguments and its result:

    totals = await replay.call(ReplayBuffer.get_totals)
"""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, NamedTuple, cast

import ray
from ray.exceptions import ObjectFetchTimedOutError, ObjectLostError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from go_engine.common.errors import DISK_FULL_ERRNOS, KosumiError
from kosumi.config.farm_settings import FarmSettings
from kosumi.farm.actor_table import ActorTable
from kosumi.farm.host import CallReport, ProcessInfo, RoleHost
from kosumi.farm.peer_method import PeerMethod
from kosumi.farm.placement import ActorPlacement
from kosumi.farm.process_probe import probe_process
from kosumi.farm.stall_detector import ProcessState, StallDetector

_REMOTE_HOST: Any = ray.remote(RoleHost)
_REMOTE_PROBE: Any = ray.remote(num_cpus=0)(probe_process)
_TICK_SECONDS = 1
_PROBE_TIMEOUT_SECONDS = 60

logger = logging.getLogger(__name__)


class ActorLostError(Exception):
    """An actor died, stalled, raised an unexpected error or did not start.

    A replacement may succeed.
    """

    def __init__(self, actor: "ManagedActor[Any]", cause: str) -> None:
        super().__init__(" ".join(cause.split()))
        self.placement = actor.placement
        self.uptime_seconds = actor.uptime_seconds


class ArgumentLostError(Exception):
    """An argument was a reference to an object on a node that has left the cluster."""


class RoleFactory[Role](NamedTuple):
    """A constructor call to make inside an actor. Create it with `bind_role`."""

    constructor: Callable[..., Role]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def bind_role[Role, **P](
    constructor: Callable[P, Role], *args: P.args, **kwargs: P.kwargs
) -> RoleFactory[Role]:
    return RoleFactory(constructor, args, kwargs)


def put_argument[Value](value: Value) -> Value:
    """Put `value` in the object store, and return a reference to use only as an actor argument.

    The reference is typed as the value, which is what Ray passes to the actor. Each node fetches
    the object once. An object dies with its owner, so the driver must make this call.
    """
    return cast(Value, ray.put(value))


class ManagedActor[Role]:
    """One actor process.

    Calls raise ActorLostError, except that ArgumentLostError, KosumiError and a full disk propagate
    as themselves, because a replacement would fail in the same way.
    """

    def __init__(
        self, placement: ActorPlacement, table: ActorTable, settings: FarmSettings
    ) -> None:
        self.placement = placement
        self.group: Sequence[ManagedActor[Role]] = [self]  # the actors that wait for each other
        self._table = table
        self._settings = settings
        self._status = table.record_start(placement)
        self._ready_time: float | None = None
        self._node_affinity = NodeAffinitySchedulingStrategy(placement.node.id, soft=False)
        self._handle = _REMOTE_HOST.options(
            num_cpus=placement.cpus,
            num_gpus=placement.gpus,
            scheduling_strategy=self._node_affinity,
            enable_task_events=False,  # otherwise the head keeps a record of every call
        ).remote(placement.thread_count, placement.gpus > 0)
        self._call_with_two_results = self._handle.call_role.options(num_returns=2)

    @property
    def is_ready(self) -> bool:
        return self._ready_time is not None

    @property
    def uptime_seconds(self) -> float:
        return 0.0 if self._ready_time is None else time.monotonic() - self._ready_time

    async def build_role(self, factory: RoleFactory[Role]) -> None:
        """Create the role in the actor's process, replacing any previous one."""
        placement, timeout = self.placement, self._settings.startup_seconds
        self._status.state = "starting"
        constructor, args, kwargs = factory
        try:
            async with asyncio.timeout(timeout):
                reference = self._handle.build_role.remote(constructor, *args, **kwargs)
                process, report = await self._get_result(reference)
        except TimeoutError:
            raise ActorLostError(
                self,
                f"it did not start within {timeout:g} s, and needs "
                f"{placement.cpus:g} CPUs and {placement.gpus:g} GPUs on {placement.node.address}",
            ) from None
        self._record_report(report)
        self._process: ProcessInfo = process
        self._stall_detector = StallDetector(timeout)  # a new role has its own pace
        self._status.pid, self._status.device = process.pid, process.device
        self._ready_time = time.monotonic()
        logger.info("started %s: process %d, device %s", placement, process.pid, process.device)

    async def call[**P, Result](
        self, method: Callable[Concatenate[Role, P], Result], *args: P.args, **kwargs: P.kwargs
    ) -> Result:
        reference = self._handle.call_role.remote(method.__name__, *args, **kwargs)
        result, report = await self._monitor_call(method.__name__, reference)
        self._record_report(report)
        return result

    async def call_by_reference[**P, Result](
        self, method: Callable[Concatenate[Role, P], Result], *args: P.args, **kwargs: P.kwargs
    ) -> Result:
        """Like `call`, but leave the result in the object store, as `put_argument` does."""
        result, report = self._call_with_two_results.remote(method.__name__, *args, **kwargs)
        self._record_report(await self._monitor_call(method.__name__, report))
        return result

    def expose_method[**P, Result](
        self, method: Callable[Concatenate[Role, P], Result]
    ) -> PeerMethod[P, Result]:
        """Return a function with which another actor can call `method` directly."""
        # The caller must give up before it counts as stalled itself.
        return PeerMethod(self._handle, method.__name__, self._settings.stall_seconds / 4)

    def kill(self) -> None:
        ray.kill(self._handle)  # the raylet sends SIGKILL if the process does not comply
        self._status.state = "stopped"
        self._status.pid = None

    async def _monitor_call(self, method_name: str, reference: Any) -> Any:
        """Return the value of `reference`, or raise ActorLostError if the call stalls.

        Time is counted in ticks, so that a suspended machine or driver adds none.
        """
        self._status.state = "working"
        task = asyncio.create_task(self._get_result(reference))
        seconds = 0
        states: list[ProcessState] = []
        try:
            while not (await asyncio.wait([task], timeout=_TICK_SECONDS))[0]:
                seconds += _TICK_SECONDS
                self._table.busy_seconds[self.placement.role] += _TICK_SECONDS
                if self._stall_detector.is_late(method_name, seconds):
                    self._status.state = "unresponsive"
                if seconds >= (len(states) + 1) * self._settings.stall_seconds:
                    states.append(await self._probe_during(task))
                    cause = self._stall_detector.diagnose_call(method_name, seconds, states)
                    if cause is not None and not task.done():
                        raise ActorLostError(self, cause)
        finally:
            task.cancel()
            self._table.busy_seconds[self.placement.role] -= (
                seconds  # the report has the exact time
            )
        self._stall_detector.record_call(method_name, seconds + _TICK_SECONDS)
        return task.result()

    async def _probe_during(self, call: asyncio.Task[Any]) -> ProcessState:
        """Probe, unless `call` ends first. On a loaded node, a probe can be slow to start."""
        probe = asyncio.create_task(self._probe_group())
        try:
            await asyncio.wait([call, probe], return_when=asyncio.FIRST_COMPLETED)
            return probe.result() if probe.done() else "running"
        finally:
            probe.cancel()

    async def _probe_group(self) -> ProcessState:
        """Return the state of this process, which counts as running while it waits for another."""
        state = await self._probe_process()
        if state != "idle":
            return state
        if self.placement.role == "anchor":  # it waits for an external engine
            return "running"
        for actor in self.group:
            if actor is not self and await actor._probe_process() == "running":
                return "running"
        return state

    async def _probe_process(self) -> ProcessState:
        probe = _REMOTE_PROBE.options(scheduling_strategy=self._node_affinity)
        try:
            async with asyncio.timeout(_PROBE_TIMEOUT_SECONDS):
                return await probe.remote(self._process.pid, self._process.compile_lock_path)
        except (RayError, TimeoutError):
            logger.info("the probe of %s failed", self.placement, exc_info=True)
            return "running"  # Ray itself reports a process or a node that has died

    def _record_report(self, report: CallReport) -> None:
        self._table.cpu_seconds[self.placement.role] += report.cpu_seconds
        self._table.busy_seconds[self.placement.role] += report.busy_seconds
        self._status.state = "waiting"
        for warning in report.warnings:
            logger.warning("%s: %s", self.placement, warning)

    async def _get_result(self, reference: Any) -> Any:
        try:
            return await reference
        except RayError as error:
            logger.info("%s failed:\n%s", self.placement, error)  # includes the remote traceback
            cause = error.cause if isinstance(error, RayTaskError) else error
            if isinstance(cause, ObjectLostError) and not isinstance(
                cause, ObjectFetchTimedOutError
            ):
                raise ArgumentLostError from error
            if cause is error:
                # Ray's message starts with several lines of identifiers, and ends with the cause.
                raise ActorLostError(self, str(error).strip().rpartition("\n")[2]) from error
            if isinstance(cause, KosumiError) or getattr(cause, "errno", None) in DISK_FULL_ERRNOS:
                raise cause from None
            raise ActorLostError(self, f"{type(cause).__name__}: {cause}") from error
