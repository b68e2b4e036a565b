"""Settings for the tree search."""

from typing import Any, Self

from pydantic import Field

from go_engine.common.settings import Settings

MAX_CONSIDERED_MOVES = 64
MAX_VISITS = 1_000_000
_PLAY_SETTINGS: dict[str, Any] = {
    "cache_evaluations": True,
    "exploration": 0.9,
    "share_transpositions": True,
    "subtree_value_bias": 0.4,
    "lost_ladder_penalty": 4.0,
    "score_weight": 0.3,
    "caution": 0.4,
}


class SearchSettings(Settings):
    """Self-play, the gate and anchor matches each have their own defaults for these."""

    visits: int = Field(400, ge=1, le=MAX_VISITS)
    """Simulations (playouts) per move. In play, this includes the visits of the reused subtree and
    the root's own evaluation, so 1 plays the raw policy. Self-play uses 16: in three-minute runs,
    24 scored -50 ± 22 Elo against it, and 10 among 4 moves with a longer 7x7 stage -60 ± 22
    (1,000 games each). Continuing a run with 32, at 3 samples per position, scored -13 ± 28
    (600 games). AlphaGo Zero: 1,600."""

    gumbel: bool = False
    """Gumbel search with sequential halving at the root, instead of PUCT. Interior nodes always
    use PUCT. AlphaGo Zero: false."""

    reuse_tree: bool = True
    """Tree reuse: keep the subtree of the played move for the next search. AlphaGo Zero: true."""

    cache_evaluations: bool = False
    """Evaluation cache: reuse the network's output for a transposition, which is a position that
    the search reaches again by another move order. A cache hit counts as a visit. The cache takes
    at most 64 MiB per batch of games. AlphaGo Zero: false."""

    share_transpositions: bool = False
    """Transposition table: a node takes the Q of a more visited node with the same position, which
    approximates graph search. AlphaGo Zero: false."""

    subtree_value_bias: float = Field(0.0, ge=0, le=1)
    """Subtree value bias correction: the fraction of the network's mean error, as observed at nodes
    with the same local pattern, that is added to a node's evaluation. AlphaGo Zero: 0."""

    exploration: float = Field(1.1, gt=0)
    """c_puct, the exploration constant in Q + c_puct * P * sqrt(N) / (1 + n). Lowering it made no
    significant difference (+11 ± 21 Elo, 1,088 games). AlphaGo Zero gives no value; ELF OpenGo
    used 0.85."""

    untried_at_parent: bool = True
    """First-play urgency (FPU) from the parent: an unvisited move's Q starts at the parent's mean
    utility instead of 0. AlphaGo Zero: false."""

    untried_penalty: float = Field(0.15, ge=0)
    """FPU reduction: a constant subtracted from the first-play urgency, which is an unvisited
    move's initial Q. AlphaGo Zero: 0."""

    policy_temperature: float = Field(1.5, ge=0.1, le=10)
    """Policy softmax temperature, which divides the logits at every node. AlphaGo Zero: 1."""

    lost_ladder_penalty: float = Field(0.0, ge=0, le=20)
    """Logit penalty for a move that extends a lost ladder. Each such move forces a reply, which
    pushes the loss beyond the search's horizon. AlphaGo Zero: 0."""

    tries_winning_pass: bool = True
    """Terminal pass check: where a second consecutive pass would win the game, give it the highest
    prior, so that the search sees when passing first loses. AlphaGo Zero: false."""

    score_weight: float = Field(0.5, ge=0, le=1)
    """Score utility weight: the fraction of the utility that comes from the predicted score, for
    models that predict ownership. Play uses 0.3, which scored +26 ± 20 Elo against 0.5 at 150 to
    300 visits on 9x9 (1,158 games). AlphaGo Zero: 0."""

    caution: float = Field(0.0, ge=0)
    """Lower-confidence-bound (LCB) coefficient for PUCT's move selection: among the well-visited
    root moves, play the one with the highest Q - caution / sqrt(visits). 0 plays the most visited
    move. LCB selection gained 60 ± 28 Elo at 100 to 128 visits (576 games). AlphaGo Zero: 0."""

    varied_moves: int = Field(0, ge=0)
    """Number of sampled (temperature) moves at the start of a game. For these, PUCT samples in
    proportion to the visit counts, and Gumbel search adds Gumbel noise. AlphaGo Zero: 30."""

    dirichlet_weight: float = Field(0.0, ge=0, le=1)
    """Dirichlet noise fraction (epsilon) in the root priors. AlphaGo Zero: 0.25."""

    dirichlet_alpha: float = Field(0.03, ge=0.001)
    """Dirichlet concentration (alpha) of the root noise, per move. AlphaGo Zero: 0.03 on 19x19."""

    considered_moves: int = Field(16, ge=1, le=MAX_CONSIDERED_MOVES)
    """Maximum number of considered actions at the root, from which Gumbel search starts its
    sequential halving."""

    q_scale: float = Field(0.15, gt=0)
    """Value scale (c_scale) of Gumbel search. It ranks a root move by
    logit + (50 + maximum visit count) * q_scale * Q."""

    root_temperature: float = Field(1.0, ge=0.1, le=10)
    """Root policy temperature of Gumbel search, in addition to `policy_temperature`. It applies
    to sampling, and among the visited moves of the policy target. That target is the prior times a
    factor for Q, so at 1 a good move's prior can fall until no search considers it again."""

    opening_temperature_factor: float = Field(1.0, ge=1, le=10)
    """Factor on `root_temperature` at the first move, where Q separates the moves least. Its excess
    over 1 has a half-life of one move per line of the board."""

    @classmethod
    def for_play(cls, **overrides: Any) -> Self:
        """Return the settings for competitive play, which are tuned for hundreds of visits."""
        return cls(**_PLAY_SETTINGS | overrides)
