"""The keyword arguments of a fit, as Rust reads them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from polyad._arrays import Array, factor_list, numbers
from polyad.noise import Law


def _of_mode(given: Any) -> Iterator[str | Array]:
    if isinstance(given, str):
        yield given
    elif isinstance(given, Mapping):
        for name, value in given.items():
            if name == "fixed":
                columns = numbers(value, "fixed").astype(complex)
                if columns.ndim not in (1, 2):
                    raise ValueError("fixed must be one column or a matrix")
                yield columns[:, None] if columns.ndim == 1 else columns
            elif value is not False and value is not None:
                yield name if value is True else f"{name}:{value}"
    elif isinstance(given, list | tuple):
        for item in given:
            yield from _of_mode(item)
    elif given is not None:
        raise ValueError(
            f"a constraint is a name, a dictionary or a list, not {type(given).__name__}"
        )


def _constraints(given: Any) -> Iterator[tuple[Any, str | Array]]:
    if not isinstance(given, Mapping | list | tuple):
        raise ValueError("constraints must be a dictionary from modes to constraints, or a list")
    for modes, wanted in given.items() if isinstance(given, Mapping) else enumerate(given):
        group = modes if isinstance(modes, tuple) else (modes,)
        for constraint in _of_mode(wanted):
            if (
                isinstance(constraint, str)
                and constraint in ("symmetric", "hermitian")
                and group[1:]
            ):
                yield from ((mode, f"{constraint}:{group[0]}") for mode in group[1:])
            else:
                yield from ((mode, constraint) for mode in group)


def for_rust(settings: dict[str, Any]) -> dict[str, Any]:
    """Converts the settings that are not plain values, in place."""
    if isinstance(settings.get("loss"), Law):
        settings["law"] = settings.pop("loss")._as_loss()
    if not isinstance(settings.get("init"), str | None):
        settings["start"] = [factor + 0j for factor in factor_list(settings.pop("init"), "init")]
    if settings.get("constraints") is not None:
        settings["constraints"] = list(_constraints(settings["constraints"]))
    return settings
