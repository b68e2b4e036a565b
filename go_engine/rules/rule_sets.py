"""The rule sets that the engine plays, and the names by which clients and records select them."""

import dataclasses
import json
import re
from collections.abc import Mapping
from typing import Any, Literal

from go_engine.common.errors import KosumiError
from go_engine.common.validation import check_choice, check_type, format_rejection


@dataclasses.dataclass(frozen=True)
class RuleSet:
    """The rules that decide the score of a game and the legality of an opponent's moves."""

    sgf_name: str = dataclasses.field(compare=False)
    """The value of SGF's RU property."""

    has_territory_scoring: bool = False
    """Count territory outside seki and prisoners, instead of territory and stones."""

    removes_dead_stones: bool = True
    """If False, every stone on the board at the end of the game is alive."""

    handicap_compensation: Literal["0", "N-1", "N"] = "0"
    """The points that White receives for N handicap stones."""

    allows_suicide: bool = False
    """Whether a move may remove its own chain of two or more stones."""

    ko_rule: Literal["SIMPLE", "POSITIONAL", "SITUATIONAL"] = "POSITIONAL"
    """Reported to clients only. The search obeys positional superko, which satisfies all three."""

    is_approximation: bool = False
    """Whether `sgf_name` is an unimplemented variant of these rules, with a different score."""

    def get_handicap_compensation(self, handicap: int) -> int:
        """Return the points that White receives for `handicap` stones."""
        return {"0": 0, "N-1": max(0, handicap - 1), "N": handicap}[self.handicap_compensation]

    def to_json(self) -> dict[str, str | bool]:
        """Return the rules as KataGo's rules object."""
        return {
            "friendlyPassOk": self.removes_dead_stones,
            "hasButton": False,
            "ko": self.ko_rule,
            "scoring": "TERRITORY" if self.has_territory_scoring else "AREA",
            "suicide": self.allows_suicide,
            "tax": "SEKI" if self.has_territory_scoring else "NONE",
            "whiteHandicapBonus": self.handicap_compensation,
        }


CHINESE = RuleSet("Chinese", handicap_compensation="N")
JAPANESE = RuleSet("Japanese", has_territory_scoring=True, ko_rule="SIMPLE")
KOREAN = dataclasses.replace(JAPANESE, sgf_name="Korean")
AGA = RuleSet("AGA", handicap_compensation="N-1", ko_rule="SITUATIONAL")
NEW_ZEALAND = RuleSet("NZ", allows_suicide=True, ko_rule="SITUATIONAL")
ING = RuleSet("GOE", handicap_compensation="N", allows_suicide=True)
TROMP_TAYLOR = RuleSet("Tromp-Taylor", removes_dead_stones=False, allows_suicide=True)
SELF_PLAY_RULES = dataclasses.replace(TROMP_TAYLOR, allows_suicide=False)

# The first name of each rule set is the documented one.
_NAMES = (
    (CHINESE, "chinese chinese-ogs chinese-kgs cn china 中国 中國 中国规则"),
    (JAPANESE, "japanese jp jpn japan 日本 日本规则"),
    (KOREAN, "korean ko kr korea 한국 韩国"),
    (AGA, "aga bga french"),
    (NEW_ZEALAND, "new-zealand nz"),
    (ING, "ing goe"),
    (TROMP_TAYLOR, "tromp-taylor tt"),
)
_RULES_BY_NAME = {name.replace("-", ""): rules for rules, names in _NAMES for name in names.split()}
_DOCUMENTED_NAMES = ", ".join(names.split()[0] for _, names in _NAMES)

# How KataGo writes rules without a name in SGF, for example koSIMPLEscoreAREAtaxNONEsui0whbN.
_COMPACT_RULES = re.compile(
    r"ko(?P<ko>[A-Z]+)score(?P<scoring>[A-Z]+)(tax(?P<tax>[A-Z]+))?sui(?P<suicide>[01])"
    r"(button(?P<hasButton>[01]))?(whb(?P<whiteHandicapBonus>N-1|N|0))?"
    r"(fpok(?P<friendlyPassOk>[01]))?"
)
_BOOLEAN_KEYS = ("suicide", "hasButton", "friendlyPassOk")


def parse_rules(rules: object) -> RuleSet:
    """Return the rule set for a name, or for KataGo's rules object as a mapping or as text.

    Names ignore letter case, spaces and punctuation. A `RuleSet` is returned unchanged.

    Raises:
        KosumiError: if the rules are malformed or not implemented. The message names them.
    """
    if isinstance(rules, RuleSet):
        return rules
    if isinstance(rules, Mapping):
        return _parse_rules_object(rules)
    if not isinstance(rules, str):
        raise KosumiError(format_rejection("rules", rules, "a name or KataGo's rules object"))
    if rules.lstrip().startswith("{"):
        return _parse_rules_object(_decode_json(rules))
    if match := _COMPACT_RULES.fullmatch(rules.strip()):
        fields: dict[str, Any] = {key: text for key, text in match.groupdict().items() if text}
        return _parse_rules_object(fields | {key: match[key] == "1" for key in _BOOLEAN_KEYS})
    if named_rules := _RULES_BY_NAME.get("".join(_split_words(rules))):
        return named_rules
    raise KosumiError(f"{rules[:60]!r} rules are not implemented, only {_DOCUMENTED_NAMES}")


def find_mentioned_rules(description: str) -> RuleSet | None:
    """Return the first rule set that `description` mentions, as `AGA rules (1991)` does.

    With any other words, as in `Old Chinese`, the result is an approximation.
    """
    words = [word for word in _split_words(description) if word != "rules" and not word.isdigit()]
    if rules := _RULES_BY_NAME.get("".join(words)):
        return rules
    for word in words:
        if len(word) > 2 and (rules := _RULES_BY_NAME.get(word)):  # `ko` is also a term
            return dataclasses.replace(rules, sgf_name=description[:60], is_approximation=True)
    return None


def _split_words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def _decode_json(text: str) -> Mapping[str, Any]:
    try:
        return dict(json.loads(text))
    except (ValueError, RecursionError):
        raise KosumiError(format_rejection("rules", text, "a name or a JSON object")) from None


def _parse_rules_object(given_fields: Mapping[str, Any]) -> RuleSet:
    """Return the rule set for KataGo's rules object. Its keys are optional."""
    has_territory_scoring = given_fields.get("scoring") == "TERRITORY"
    defaults = RuleSet("", has_territory_scoring, allows_suicide=True).to_json()
    for key in given_fields:
        check_choice("each key of rules", key, list(defaults))
    fields: dict[str, Any] = {**defaults, **given_fields}
    for key in _BOOLEAN_KEYS:
        check_type(f"rules.{key}", fields[key], bool, "true or false")
    check_choice("rules.scoring", fields["scoring"], ("AREA", "TERRITORY"))
    check_choice("rules.ko", fields["ko"], ("SIMPLE", "POSITIONAL", "SITUATIONAL"))
    check_choice("rules.whiteHandicapBonus", fields["whiteHandicapBonus"], ("0", "N-1", "N"))
    for key in ("tax", "hasButton"):
        if fields[key] != defaults[key]:
            allowed = f"{defaults[key]} with {fields['scoring']} scoring"
            message = format_rejection(f"rules.{key}", fields[key], allowed)
            raise KosumiError(f"these rules are not implemented: {message}")
    rules = RuleSet(
        sgf_name="",
        has_territory_scoring=has_territory_scoring,
        removes_dead_stones=has_territory_scoring or fields["friendlyPassOk"],
        handicap_compensation=fields["whiteHandicapBonus"],
        allows_suicide=fields["suicide"],
        ko_rule=fields["ko"],
    )
    return dataclasses.replace(rules, sgf_name=_get_sgf_name(rules))


def _get_sgf_name(rules: RuleSet) -> str:
    """Return the name of an equal rule set, or else KataGo's compact form."""
    for named_rules, _ in _NAMES:
        if named_rules == rules:
            return named_rules.sgf_name
    template = (
        "ko{ko}score{scoring}tax{tax}sui{suicide:d}whb{whiteHandicapBonus}fpok{friendlyPassOk:d}"
    )
    return template.format_map(rules.to_json())
