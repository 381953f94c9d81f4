"""Calls for signals."""

__all__: list[str] = []
