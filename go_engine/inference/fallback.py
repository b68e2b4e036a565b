"""Verification of optimized inference, with a fallback to the float32 reference."""

import logging
from collections.abc import Callable

import numpy as np

from go_engine.common.arrays import Array
from go_engine.inference.backend import InferenceFn, Prediction

logger = logging.getLogger(__name__)

# The maximum RMS error, relative to the output's RMS or to 1, whichever is larger.
# Rounding to float16 stays well below it, and a faulty kernel gives about 1.
_TOLERANCE = 0.05


class FallbackRunner:
    """Runs an optimized inference function while it is correct, and `reference` otherwise.

    The reference's outputs are returned unchecked, so a network that is non-finite in float32
    gives its caller non-finite outputs.
    """

    def __init__(
        self,
        create_optimized: Callable[[], InferenceFn],
        reference: InferenceFn,
        test_planes: Array,
    ) -> None:
        self._reference = reference
        self._test_planes = test_planes
        self._optimized: InferenceFn | None = None
        self.uses_fallback = False
        try:
            self._optimized = create_optimized()
        except Exception as error:  # torch's errors have no narrower base class
            self._fall_back(f"its setup raised {error!r}")
        self.verify_outputs()

    def __call__(self, planes: Array) -> Prediction:
        if self._optimized is not None and not self.uses_fallback:
            prediction = self._optimized(planes)
            # Overflow depends on the position, so the test positions cannot rule it out.
            if prediction.find_non_finite_output() is None:
                return prediction
            self._fall_back("an output is not finite")
        return self._reference(planes)

    def verify_outputs(self) -> None:
        """Compare both functions on the test positions, and select the one to use.

        Call this after every change of weights. It ends a fallback if the outputs agree again.
        """
        if self._optimized is None:
            return
        expected = self._reference(self._test_planes)
        try:
            problem = _describe_mismatch(self._optimized(self._test_planes), expected)
        except Exception as error:
            problem = f"it raised {error!r}"
        if problem is None:
            self.uses_fallback = False
        else:
            self._fall_back(problem)

    def _fall_back(self, reason: str) -> None:
        if not self.uses_fallback:
            logger.warning("optimized inference failed, falling back to float32 torch: %s", reason)
        self.uses_fallback = True


def _describe_mismatch(actual: Prediction, expected: Prediction) -> str | None:
    """Return how `actual` differs from `expected`, or None if it is within the tolerance."""
    for name, output, reference in zip(Prediction._fields, actual, expected, strict=True):
        # This includes the reference, because cuDNN's fused ReLU can turn NaN into 0.
        if not (np.isfinite(output).all() and np.isfinite(reference).all()):
            return f"the {name} output is not finite"
        error = _compute_rms(output - reference)
        tolerance = _TOLERANCE * max(_compute_rms(reference), 1)
        if error > tolerance:
            return f"RMS error of the {name} output is {error:.3g}, tolerance is {tolerance:.3g}"
    return None


def _compute_rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64)))) if values.size else 0.0
