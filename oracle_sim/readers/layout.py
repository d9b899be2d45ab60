"""The keys that say how a table is to be read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from oracle_sim import checks
from oracle_sim.errors import InputError
from oracle_sim.readers.columns import tidy

Name = str | int

_OUTCOMES = (["label"], ["label", "count"], ["successes", "failures"], ["successes", "trials"])
_CHOICES: dict[str, tuple[object, ...]] = {
    "header": (None, True, False),
    "scale": (True, False),
    "missing": (None, "drop", "level"),
    "case": (None, "keep", "ignore"),
    "decimal": (None, "point", "comma"),
}


@dataclass(frozen=True)
class Layout:
    """Which columns hold what.

    The outcome is `label` (with `count`, if rows are weighted), or `successes` with `failures` or `trials`.

    `features` defaults to all other columns but identifiers and those under `ignore`. `categorical` names
    features to code as text although they hold numbers. `scale` standardizes the numeric ones.

    `header`, `missing`, `case`, `decimal` and `sheet` settle what a table leaves in doubt; while they are
    None, such a table is refused. docs/tables.md has the rules.
    """

    features: Sequence[Name] | Name | None = None
    label: Name | None = None
    positive: str | float | bool | None = None
    count: Name | None = None
    successes: Name | None = None
    failures: Name | None = None
    trials: Name | None = None
    header: bool | None = None
    categorical: Sequence[Name] | Name | None = None
    scale: bool = True
    ignore: Sequence[Name] | Name | None = None
    missing: str | None = None
    case: str | None = None
    decimal: str | None = None
    sheet: Name | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        for key, choices in _CHOICES.items():
            if getattr(self, key) not in choices:
                allowed = " or ".join(str(choice).lower() for choice in choices if choice is not None)
                raise InputError(f"{key}={getattr(self, key)!r:.40} is not known. Set it to {allowed}.")

    def outcome_columns(self) -> dict[str, str]:
        """The name of the column in each role."""
        roles = ("label", "count", "successes", "failures", "trials")
        given = {role: tidy(getattr(self, role)) for role in roles if getattr(self, role) is not None}
        if list(given) not in _OUTCOMES:
            raise InputError(
                f"the outcome is given by {' and '.join(given) or 'no column'}. "
                "Name label (with count, if rows are weighted), or successes with failures or trials."
            )
        return given

    def names(self, key: str) -> list[str]:
        """The columns listed under `features`, `categorical` or `ignore`."""
        listed = getattr(self, key)
        return [] if listed is None else [tidy(name) for name in checks.listed(key, listed)]

    @cached_property
    def as_text(self) -> set[str]:
        return set(self.names("categorical"))

    @property
    def numbered(self) -> bool:
        """Whether the columns go by number, for want of a header."""
        return self.header is not None and not self.header

    def named_columns(self) -> list[str]:
        listed = (name for key in ("features", "categorical", "ignore") for name in self.names(key))
        return [*self.outcome_columns().values(), *listed]
