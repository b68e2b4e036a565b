"""The specification that every model file stores."""

from typing import Literal

from pydantic import Field

from go_engine.common.errors import KosumiError
from go_engine.common.settings import Settings
from go_engine.network.architecture import Architecture
from go_engine.rules.board import MAX_SIZE, MIN_SIZE
from go_engine.rules.komi import MAX_KOMI
from go_engine.rules.move_mask import MoveFilter


class ModelSpec(Settings):
    """A model's architecture, and the game that it is trained for."""

    size: int = Field(9, ge=MIN_SIZE, le=MAX_SIZE)
    """Board size. A model with pooled heads can also play on the other sizes. AlphaGo Zero: 19."""

    komi: float = Field(7.5, ge=-MAX_KOMI, le=MAX_KOMI, multiple_of=0.5)
    """Komi, the points added to White's score. AlphaGo Zero: 7.5."""

    rules: Literal["tromp-taylor"] = "tromp-taylor"
    """Rule set for training: area scoring with every stone counted as alive, positional superko,
    and no suicide."""

    network: Architecture = Architecture()
    """Network architecture."""

    candidates: MoveFilter = MoveFilter()
    """Move mask: the legal moves that the policy and the search consider."""

    play_temperature: float = Field(1.5, ge=0.1, le=10)
    """Policy temperature of the search in `kosumi match`, `play` and `gtp`. A policy trained on
    Gumbel search's low-entropy targets is overconfident in a long search. At 100 to 128 visits,
    1.2 scored -30 ± 30 Elo against 1.5 (512 games), and 1.9 scored +5 ± 30 (576 games).
    AlphaGo Zero: 1."""

    def supports_size(self, size: int) -> bool:
        return size == self.size or (self.network.has_pooled_heads and MIN_SIZE <= size <= MAX_SIZE)

    def check_size(self, size: int) -> None:
        """Raise KosumiError if the model cannot play on a `size` by `size` board."""
        if not self.supports_size(size):
            raise KosumiError(f"this model plays on {self.size}x{self.size}, not {size}x{size}")
