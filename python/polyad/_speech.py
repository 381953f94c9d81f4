"""Calls for speech."""

__all__: list[str] = []
