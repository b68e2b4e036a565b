"""TD(lambda) returns over the search's estimates in one game."""

from go_engine.common.arrays import Array
from go_engine.common.jit import jit


@jit
def fill_lambda_returns(
    returns: Array, estimates: Array, result: float, decay: float, result_weight: float
) -> None:
    """Fill `returns` with the TD(`decay`) return of each of `estimates`, which ends in `result`.

    Each return is then mixed with `result`, which gets `result_weight`.
    """
    lambda_return = result
    for index in range(len(estimates) - 1, -1, -1):
        lambda_return = estimates[index] + decay * (lambda_return - estimates[index])
        returns[index] = lambda_return + result_weight * (result - lambda_return)
