"""The best model of a live run."""

from dataclasses import dataclass

from go_engine.model_io.model_file import Model
from go_engine.network.shape import NetworkShape


@dataclass
class ModelRegistry:
    """Only the evaluator's controller updates it."""

    best_number: int
    best_model: Model  # an object reference, so only actors can read it
    best_shape: NetworkShape

    def record_promotion(self, model: Model, shape: NetworkShape) -> None:
        """Make `model` the best, once it is stored under the next number."""
        self.best_number += 1
        self.best_model = model
        self.best_shape = shape
