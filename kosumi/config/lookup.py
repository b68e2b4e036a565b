"""Lookup of settings by a misspelled key, or by the term that another project uses."""

import difflib
import itertools
import re
from collections.abc import Sequence

from go_engine.common.errors import KosumiError
from kosumi.config.reference import SettingInfo

_MAX_KEY_LENGTH = 100  # bounds the quadratic cost of difflib
_MIN_SUGGESTION_SCORE = 0.6
_FILLER_WORDS = {"n", "num", "number", "of", "per", "the", "use"}
_ABBREVIATIONS = {"maximum": "max", "minimum": "min"}


def find_settings(query: str, settings: Sequence[SettingInfo]) -> list[SettingInfo]:
    """Return the settings in whose key or description `query` occurs at the start of a word.

    Case and separators are ignored, so `learning_rate` finds "Learning rate" and `cpuct` finds
    "c_puct", but `ema` does not find "remainder".

    Raises:
        KosumiError: if no setting matches.
    """
    prefix = "".join(_split_words(query))

    def is_match(setting: SettingInfo) -> bool:
        words = _split_words(f"{setting.key} {setting.description}")
        return any("".join(words[index:]).startswith(prefix) for index in range(len(words)))

    if matches := list(filter(is_match, settings)):
        return matches
    suggestion = suggest_setting(query, settings)
    hint = f"did you mean {suggestion.key}?" if suggestion else "`kosumi config` lists them all"
    raise KosumiError(f"no setting has {query!r} in its key or description: {hint}")


def suggest_setting(key: str, settings: Sequence[SettingInfo]) -> SettingInfo | None:
    """Return the setting that the unknown `key` most likely means, or None if none is similar."""
    settable = [setting for setting in settings if setting.is_settable]
    for setting in settable:
        if re.match(rf"{re.escape(setting.key)}[.\[]", key):  # such as stages.size
            return setting
    table, _, name = key[:_MAX_KEY_LENGTH].rpartition(".")
    name_scores = {setting.key: _score_name(name, setting) for setting in settable}
    return max(
        (setting for setting in settable if name_scores[setting.key] >= _MIN_SUGGESTION_SCORE),
        key=lambda setting: name_scores[setting.key] + _score_table(table, setting) / 2,
        default=None,
    )


def _score_name(name: str, setting: SettingInfo) -> float:
    """Return a score from 0 to 1 for `name`, as a spelling of the setting or as a term for it."""
    spelling_score = _compute_similarity(name.lower(), setting.name)
    words = _extract_terms(name)
    if not words:
        return spelling_score
    first_sentence = _extract_terms(setting.description.partition(". ")[0])
    known_words = {*first_sentence, *_extract_terms(setting.key)}
    coverage = sum(word in known_words for word in words) / len(words)
    # An exact name ranks first, then a description that opens with the term, then one that
    # contains it, then one that contains its words in any order.
    index = _find_phrase(words, first_sentence)
    phrase_score = 0 if index is None else 0.85 + 0.1 / (1 + index)
    return max(spelling_score, phrase_score, 0.4 + 0.45 * coverage if coverage else 0)


def _score_table(table: str, setting: SettingInfo) -> float:
    """Return a score from 0 to 1 for how well the parts of `table` match the setting's key."""
    expected_parts = setting.key.split(".")[:-1]
    parts = table.split(".")
    match_count = sum(
        bool(difflib.get_close_matches(part, expected_parts, cutoff=0.75)) for part in parts
    )
    return match_count / len(parts)


def _find_phrase(phrase: Sequence[str], words: Sequence[str]) -> int | None:
    """Return the index in `words` at which `phrase` starts, ignoring how it is split into words."""
    text = "".join(phrase)
    for start in range(len(words)):
        if text in itertools.accumulate(words[start:]):
            return start
    return None


def _compute_similarity(first: str, second: str) -> float:
    return difflib.SequenceMatcher(None, first, second).ratio()


def _extract_terms(text: str) -> list[str]:
    """Return the words of `text` in the singular and abbreviated, without filler words."""
    words = (word for word in _split_words(text) if word not in _FILLER_WORDS)
    return [_ABBREVIATIONS.get(word, word).removesuffix("s") for word in words]


def _split_words(text: str) -> list[str]:
    """Split prose, snake_case or camelCase into lowercase words."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
