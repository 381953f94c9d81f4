"""Calls for data."""

__all__: list[str] = []
