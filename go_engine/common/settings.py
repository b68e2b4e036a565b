"""The base class of every table of settings."""

from typing import Any, Self, cast

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidatorFunctionWrapHandler, field_validator


class Settings(BaseModel):
    """A typed, validated and immutable table of settings, which rejects unknown keys.

    Field names are public, because run directories and model files store them. The docstring
    below each field is its description in `kosumi config` and docs/settings.md. It opens with the
    setting's standard term, against which unknown keys are matched.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="wrap")
    @classmethod
    def _reject_inexact_integers(cls, raw_value: Any, parse: ValidatorFunctionWrapHandler) -> Any:
        """Reject `100.000` and `true` as integers, which pydantic would read as 100 and 1.

        In many locales, 100.000 means one hundred thousand.
        """
        value = parse(raw_value)
        is_sequence = isinstance(value, tuple)
        item_pairs = zip(raw_value, value, strict=True) if is_sequence else [(raw_value, value)]
        for raw_item, item in item_pairs:
            if type(item) is int and (isinstance(raw_item, bool) or "." in str(raw_item)):
                raise ValueError("expected an integer with no decimal point, such as 100_000")
        return value

    def to_record(self) -> Self:
        """Return the bool, int and float fields as a NumPy record that Numba kernels can read.

        The record is typed as `Self`, so that mypy checks the kernels' attribute accesses.
        """
        scalar_fields = [
            (name, field.annotation)
            for name, field in type(self).model_fields.items()
            if field.annotation in (bool, int, float)
        ]
        values = tuple(getattr(self, name) for name, _ in scalar_fields)
        dtype = np.dtype((np.record, np.dtype(scalar_fields, align=True)))
        return cast(Self, np.array([values], dtype)[0])
