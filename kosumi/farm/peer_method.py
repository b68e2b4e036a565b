"""Calls from one actor to another, which bypass the driver."""

from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError


@dataclass(frozen=True)
class PeerMethod[**P, Result]:
    """A method of another actor's role. Create it with `ManagedActor.expose_method`."""

    handle: Any
    method_name: str
    timeout_seconds: float

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Result | None:
        """Return None if the call fails or times out. It may have taken effect even so."""
        try:
            reference = self.handle.serve_peer.remote(self.method_name, *args, **kwargs)
            return ray.get(reference, timeout=self.timeout_seconds)
        except RayError:
            return None
