"""The settings schema, with its loading, validation messages and reference."""
