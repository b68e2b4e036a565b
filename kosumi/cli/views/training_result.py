"""The result of offline training, as one line of text."""

from go_engine.network.cost import compute_network_cost
from learner.training_loop import TrainingResult


def format_training_result(result: TrainingResult) -> str:
    network = result.model.spec.network
    cost = compute_network_cost(result.model.spec)
    losses = ", ".join(f"{term} {loss:.3f}" for term, loss in result.held_out_losses.items())
    return (
        f"{network.blocks}x{network.channels}, {cost.parameters:,} parameters, "
        f"{cost.operations:,} operations per position; held-out loss: {losses}"
    )
