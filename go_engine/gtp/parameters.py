"""The search parameters of KataGo's `kata-get-param` and `kata-set-param` commands."""

import logging

from go_engine.common.errors import KosumiError
from go_engine.gtp.arguments import ArgumentReader
from go_engine.play.session import GameSession
from go_engine.search.settings import MAX_VISITS

logger = logging.getLogger(__name__)

_NO_LIMIT = 2**50  # KataGo's value, which clients send to remove a limit
_VISIT_LIMITS = ("maxVisits", "maxPlayouts")
# Clients read these at startup and set them from their menus. This search has no equivalent.
_IGNORED_PARAMETERS = {
    "playoutDoublingAdvantage": 0,
    "analysisWideRootNoise": 0,
    "rootPolicyTemperature": 1,
    "numSearchThreads": 1,
}


class SearchParameters:
    """The values of the parameters. The limits among them apply to the moves of a session."""

    def __init__(self, session: GameSession) -> None:
        self._session = session
        self._defaults: dict[str, float] = {
            "maxVisits": session.options.visits or _NO_LIMIT,
            "maxPlayouts": _NO_LIMIT,
            "maxTime": _NO_LIMIT,
            **_IGNORED_PARAMETERS,
        }
        self._values = self._defaults.copy()

    def handle_list(self, arguments: ArgumentReader) -> str:
        return " ".join(self._values)

    def handle_get(self, arguments: ArgumentReader) -> str:
        name = self._read_name(arguments)
        arguments.expect_end()
        return f"{self._values[name]:.16g}"

    def handle_set(self, arguments: ArgumentReader) -> None:
        """Set a parameter, or restore its initial value if no value is given."""
        name = self._read_name(arguments)
        value = arguments.read_float() if arguments else self._defaults[name]
        arguments.expect_end()
        if name not in _IGNORED_PARAMETERS:
            minimum = 1 if name in _VISIT_LIMITS else 0
            if value < minimum:
                raise KosumiError(f"{name} must be at least {minimum}, not {value:g}")
        elif value != self._values[name]:
            logger.warning("The parameter %s has no effect on Kosumi's search.", name)
        self._values[name] = value
        self._apply_limits()

    def _read_name(self, arguments: ArgumentReader) -> str:
        if (name := arguments.read_word()) not in self._values:
            raise KosumiError(f"unknown parameter {name[:60]!r}, not in {' '.join(self._values)}")
        return name

    def _apply_limits(self) -> None:
        visits = min(self._values[name] for name in _VISIT_LIMITS)
        seconds = self._values["maxTime"]
        self._session.options = self._session.options._replace(
            visits=None if visits >= _NO_LIMIT else min(int(visits), MAX_VISITS),
            seconds=None if seconds >= _NO_LIMIT else seconds,
        )
