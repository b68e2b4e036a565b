"""Settings for distributed training."""

from typing import Literal

from pydantic import Field

from go_engine.common.settings import Settings


class FarmSettings(Settings):
    first_positions: int = Field(1000, ge=1)
    """Minimum replay size before training starts, in positions."""

    first_candidate_steps: int = Field(30, ge=1)
    """Initial candidate interval: the minimum number of steps between candidate models. It grows
    by 1 for every 50 steps taken, up to `candidate_steps`. AlphaGo Zero: 1,000."""

    candidate_steps: int = Field(1000, ge=1)
    """Maximum candidate interval, in steps: the limit to which `first_candidate_steps` grows.
    AlphaGo Zero: 1,000."""

    gate_share: float = Field(0.09, gt=0, le=1)
    """CPU-time fraction for gating. The next candidate is delayed while the gate has used more than
    this. In three-minute runs, a gate with 0.05 and 3 visits scored -23 ± 22 Elo against the
    default (1,000 games)."""

    closing_share: float = Field(0, ge=0, le=1)
    """Final learning-rate decay fraction: during this last fraction of `--minutes`, `--steps` or
    `--positions`, the learning rates decay linearly to 0. 0 disables the decay."""

    backlog_positions: int = Field(4000, ge=1)
    """Backpressure limit: self-play pauses once it is this many positions ahead of training. The
    limit is at least `first_positions`, and at least the positions for three chunks of steps."""

    learner_device: Literal["auto", "cpu", "cuda"] = "auto"
    """Training device. `auto` uses GPUs whenever the cluster has any, and `cuda` waits for them."""

    learner_threads: int | None = Field(None, ge=1)
    """CPU threads per learner rank. With `none`, ranks on CPUs start with half of a node's cores,
    up to 8 each, and the measured speeds of training and self-play then adjust the number. A rank
    on a GPU only decodes samples on its threads, and gets up to 4."""

    request_gpus: int = Field(0, ge=0)
    """Number of GPUs to request from a cloud cluster's autoscaler."""

    checkpoint_seconds: float = Field(60, gt=0)
    """Checkpoint interval, in seconds, which bounds the training that a crash loses. A crash never
    loses stored games or promotions."""

    keep_checkpoints: int = Field(3, ge=2)
    """Checkpoint retention: the number of newest checkpoints to keep, in addition to the
    known-good one and the one before the latest candidate."""

    keep_models: int | None = Field(None, ge=2)
    """Model retention: the number of newest promoted models to keep, in addition to the one that
    the next regression check needs. `none` keeps every model."""

    restore_limit: int = Field(4, ge=0)
    """Divergence recovery limit: the number of consecutive times that a diverged learner continues
    from the known-good checkpoint at lower learning rates, before the run stops. 0 only warns."""

    crash_limit: int = Field(5, ge=1)
    """Restart limit (max restarts): the run stops when an actor fails this many consecutive times,
    each within a minute of starting work."""

    startup_seconds: float = Field(600, gt=0)
    """Startup timeout, in seconds. An actor that takes longer to start counts as failed."""

    stall_seconds: float = Field(40, ge=1)
    """Stall check interval, in seconds. Each time that a call has lasted this much longer, the
    actor's process is examined, and replaced if it is stopped, or blocked for far longer than its
    earlier calls took. A process that is computing gets at least `startup_seconds`."""
