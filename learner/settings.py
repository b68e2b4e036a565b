"""Settings for the learner."""

from typing import Literal

from pydantic import Field

from go_engine.common.settings import Settings
from learner.optimizer_methods import OPTIMIZER_METHODS

type Precision = Literal["auto", "float32", "bfloat16", "float16"]

_MIN_WARMUP_FACTOR = 0.25


class LossSettings(Settings):
    policy_weight: float = Field(1.0, ge=0)
    """Policy loss weight: the factor on the policy's cross-entropy. AlphaGo Zero: 1."""

    value: Literal["cross_entropy", "squared_error"] = "cross_entropy"
    """Value loss function. AlphaGo Zero: `squared_error`."""

    value_weight: float = Field(1.2, ge=0)
    """Value loss weight. AlphaGo Zero: 1."""

    l2: float = Field(1e-5, ge=0)
    """L2 regularization coefficient, the c in c * ||theta||^2. It is the only weight decay that
    SGD applies. AlphaGo Zero: 1e-4."""

    ownership_weight: float = Field(2.0, ge=0)
    """Ownership loss weight, for models with this auxiliary target. AlphaGo Zero has none."""

    score_weight: float = Field(0.5, ge=0)
    """Score loss weight, for score heads: the Huber loss of the predicted mean score, in units of
    15 points on 9x9."""

    distribution_weight: float = Field(0.05, ge=0)
    """Score distribution loss weight, for score heads: the negative log-likelihood of the final
    score."""

    candidates_only: bool = True
    """Masked policy loss: take the softmax over only the moves that `model.candidates` allows.
    AlphaGo Zero: false."""


class OptimizerSettings(Settings):
    method: Literal[*OPTIMIZER_METHODS] = "muon"  # type: ignore[valid-type]
    """Optimizer. `muon` uses Muon for the 3x3 convolution kernels and AdamW for the other
    parameters. `sgd` is SGD with momentum. `adamw` is AdamW for every parameter.
    AlphaGo Zero: `sgd`."""

    rate: float = Field(0.02, gt=0)
    """Learning rate (lr) of Muon or SGD, which `learner.schedule` scales. AlphaGo Zero: 0.01."""

    momentum: float = Field(0.9, ge=0, lt=1)
    """Momentum of Muon or SGD. AlphaGo Zero: 0.9."""

    muon_decay: float = Field(0.05, ge=0)
    """Weight decay (decoupled) of Muon. SGD ignores it, and relies on `learner.loss.l2`."""

    adam_rate: float = Field(0.003, gt=0)
    """AdamW learning rate (lr), for the parameters that Muon does not update. SGD ignores it."""

    adam_decay: float = Field(0.01, ge=0)
    """AdamW weight decay (decoupled), for the parameters that Muon does not update. SGD ignores
    it."""

    @property
    def rate_field(self) -> str:
        """The name of the field with the learning rate of the trunk's weights."""
        return next(iter(OPTIMIZER_METHODS[self.method].values())).hyperparameters["lr"]

    @property
    def trunk_rate(self) -> float:
        return getattr(self, self.rate_field)


class ScheduleSettings(Settings):
    easing_steps: int = Field(1500, ge=1)
    """Inverse-square-root lr decay timescale, in steps: the learning rates are multiplied by
    (1 + step / easing_steps) ** -0.5, down to `easing_floor`."""

    easing_floor: float = Field(0.2, gt=0, le=1)
    """Inverse-square-root decay floor: the minimum factor that this decay applies to the learning
    rates. 1 disables the decay. AlphaGo Zero: 1."""

    drop_at: tuple[int, ...] = Field((), examples=[[400_000, 600_000]])
    """Step-decay milestones: the steps at which the learning rates are multiplied by
    `drop_factor`. AlphaGo Zero: 400,000 and 600,000."""

    drop_every: int | None = Field(None, ge=1)
    """Step-decay interval: the learning rates are also multiplied by `drop_factor` at every
    multiple of this step count. `none` disables it."""

    drop_factor: float = Field(0.1, gt=0, le=1)
    """Step-decay factor (gamma) for `drop_at` and `drop_every`. AlphaGo Zero: 0.1."""

    end_at: int | None = Field(None, ge=1)
    """Linear decay end: the step at which the learning rates reach 0, in addition to the other
    decays. `none` disables it."""

    start_step: int = Field(0, ge=0)
    """Schedule step at which the run starts. `train --from` sets it to the model's step count."""

    warmup_steps: int = Field(0, ge=0)
    """Warmup length: during this number of the run's own steps, the learning rates are multiplied
    by step / warmup_steps, but by at least 0.25. 0 disables it. `train --from` sets it to a third
    of the model's step count, because the full scheduled rate first weakens a converged model."""

    @property
    def floor_step(self) -> int:
        """The step at which the inverse-square-root decay reaches `easing_floor`."""
        return round(self.easing_steps * (self.easing_floor**-2 - 1))

    def get_lr_factor(self, step: int) -> float:
        """Return the factor on every learning rate at `step`, counted from the start of the run."""
        warmup = 1.0
        if step < self.warmup_steps:
            warmup = max(_MIN_WARMUP_FACTOR, step / self.warmup_steps)
        step += self.start_step
        inverse_sqrt_factor = max(self.easing_floor, (1 + step / self.easing_steps) ** -0.5)
        drop_count = sum(step >= milestone for milestone in self.drop_at)
        drop_count += step // self.drop_every if self.drop_every else 0
        linear_factor = max(0, 1 - step / self.end_at) if self.end_at else 1
        return warmup * inverse_sqrt_factor * self.drop_factor**drop_count * linear_factor


class LearnerSettings(Settings):
    loss: LossSettings = LossSettings()
    """Loss terms and their weights."""

    optimiser: OptimizerSettings = OptimizerSettings()
    """Optimizer and base learning rates."""

    schedule: ScheduleSettings = ScheduleSettings()
    """Learning-rate schedule: a factor on every learning rate, as a function of the step."""

    ranks: int = Field(1, ge=1, le=1024)
    """World size: the number of data-parallel learners, each with its own batch."""

    batch: int = Field(128, ge=2, le=65536)
    """Batch size per rank, in samples per step. AlphaGo Zero: 2,048 over all ranks."""

    micro_batch: int | None = Field(None, ge=2)
    """Micro-batch size for gradient accumulation: the maximum samples per forward pass. Each
    micro-batch has its own batch-norm statistics. `none` is the largest size for which the device
    has enough memory."""

    recompute: bool = False
    """Activation checkpointing (gradient checkpointing): store only each block's input, and
    recompute the other activations in the backward pass."""

    precision: Precision = "auto"
    """Mixed precision (AMP) dtype of the trunk. `auto` is bfloat16 where that is fast, float16
    with loss scaling on older GPUs, and otherwise float32."""

    samples_per_position: float = Field(2.0, gt=0)
    """Sample-to-insert ratio (replay ratio): training samples per position played. Training and
    self-play wait for each other to maintain it."""

    averaging: float = Field(0.95, ge=0, lt=1)
    """EMA decay per step, at the start of a run. Candidate models are an exponential moving average
    (EMA) of the weights. 0 disables averaging. AlphaGo Zero: 0."""

    averaging_growth: float = Field(0.03, ge=0, le=1)
    """EMA length as a fraction of all steps taken, once that exceeds 1 / (1 - `averaging`). As
    progress slows, noise matters more than lag: a length of 330 steps scored +33 ± 34 Elo against
    20 (400 games), and lowered the loss on new games in all four runs."""

    averaging_limit: int = Field(500, ge=1)
    """Maximum EMA length, in steps, that `averaging_growth` can reach."""

    def get_ema_weight(self, step: int) -> float:
        """Return 1 - decay, the coefficient of the current weights in the EMA update at `step`."""
        if not self.averaging:
            return 1.0
        step += self.schedule.start_step
        ema_length = min(self.averaging_growth * step, self.averaging_limit)
        return min(1 - self.averaging, 1 / max(ema_length, 1))

    @property
    def positions_per_step(self) -> float:
        """The number of new positions that one step consumes at the sample-to-insert ratio."""
        return self.batch * self.ranks / self.samples_per_position
