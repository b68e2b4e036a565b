"""The fields of KataGo's analysis queries and settings that Kosumi supports, and their ranges."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    ValidationError,
)
from pydantic.alias_generators import to_camel

from go_engine.common.errors import KosumiError
from go_engine.common.validation import format_rejection
from go_engine.rules.board import MAX_SIZE, MIN_SIZE
from go_engine.rules.game import MAX_GAME_MOVES


def _normalize_player(text: object) -> object:
    if not isinstance(text, str):
        return text
    return {"BLACK": "B", "WHITE": "W"}.get(text.upper(), text.upper())


_Player = Annotated[Literal["B", "W"], BeforeValidator(_normalize_player)]
_Perspective = Annotated[Literal["B", "W", "SIDETOMOVE"], BeforeValidator(_normalize_player)]
_Moves = Annotated[list[tuple[_Player, StrictStr]], Field(max_length=MAX_GAME_MOVES)]
_BoardSize = Annotated[StrictInt, Field(ge=MIN_SIZE, le=MAX_SIZE)]
_Integers = Annotated[list[StrictInt], Field(fail_fast=True)]
_Seconds = Annotated[StrictFloat, Field(gt=0)]
_Temperature = Annotated[float, Field(ge=0.01, le=100)]
_LineLength = Annotated[int, Field(ge=0, le=1000)]


class QueryError(KosumiError):
    """A query is invalid because of its top-level `field`."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


class _Message(BaseModel):
    """A JSON object. Its unknown keys are kept in `model_extra`."""

    model_config = ConfigDict(alias_generator=to_camel, extra="allow", allow_inf_nan=False)

    @classmethod
    def parse(cls, fields: Mapping[str, Any]) -> Self:
        """Validate `fields`, in which null means absent, or raise `QueryError`."""
        given_fields = {key: value for key, value in fields.items() if value is not None}
        try:
            return cls.model_validate(given_fields)
        except ValidationError as error:
            details = error.errors()[0]
            field, *path = details["loc"]
            name = str(field) + "".join(f"[{key!r}]" for key in path)
            if details["type"] == "missing":
                raise QueryError(str(field), f"{name} is required") from None
            message = format_rejection(name, details["input"], f"valid ({details['msg']})")
            raise QueryError(str(field), message) from None


class AnalysisSettings(_Message):
    """The keys of a configuration file and of `overrideSettings`. Numbers may be text."""

    max_visits: int = Field(500, ge=1)
    max_time: float = Field(math.inf, ge=0)
    report_analysis_winrates_as: _Perspective = "SIDETOMOVE"
    analysis_pv_length: _LineLength = Field(15, alias="analysisPVLen")  # after the first move
    root_policy_temperature: _Temperature = 1.0
    wide_root_noise: float = Field(0.0, ge=0, le=5)

    def with_overrides(self, overrides: BaseModel) -> Self:
        """Return a copy with the settings that were given explicitly in `overrides`."""
        names = overrides.model_fields_set & AnalysisSettings.model_fields.keys()
        return self.model_copy(update={name: getattr(overrides, name) for name in names})


class MoveList(_Message):
    """An element of `avoidMoves` or `allowMoves`."""

    player: _Player
    moves: list[StrictStr] = Field(fail_fast=True)
    until_depth: StrictInt = Field(ge=1)


class AnalysisQuery(_Message):
    """A request to analyze some turns of a game."""

    id: StrictStr
    board_x_size: _BoardSize
    board_y_size: _BoardSize
    moves: _Moves
    rules: Any
    komi: StrictFloat | None = None
    white_handicap_bonus: Literal[0, "0", "N-1", "N"] | None = None
    initial_stones: _Moves = []
    initial_player: _Player | None = None
    analyze_turns: _Integers | None = Field(None, min_length=1)
    priority: StrictInt = 0
    priorities: _Integers | None = None
    avoid_moves: list[MoveList] = Field([], fail_fast=True)
    allow_moves: list[MoveList] = Field([], max_length=2)
    include_ownership: StrictBool = False
    include_moves_ownership: StrictBool = False
    include_policy: StrictBool = False
    include_pv_visits: StrictBool = Field(False, alias="includePVVisits")
    report_during_search_every: _Seconds = math.inf
    first_report_during_search_after: _Seconds | None = None
    override_settings: AnalysisSettings = AnalysisSettings()
    # These take precedence over the settings of the same names.
    max_visits: StrictInt | None = Field(None, ge=1)
    root_policy_temperature: _Temperature | None = None
    analysis_pv_length: _LineLength | None = Field(None, alias="analysisPVLen")


class Action(_Message):
    """A request that is answered by echoing it."""

    action: Literal["query_version", "clear_cache", "terminate", "terminate_all"]
    terminate_id: StrictStr | None = None
    turn_numbers: _Integers | None = None
