"""How each distribution installs a driver. knowledge/drivers.toml describes the keys."""

from functools import cache

from envdoctor.base.versions import satisfies
from envdoctor.knowledge.toml import Table, read_builtin
from envdoctor.model.facts import Machine


class Recipe(Table, frozen=True):
    systems: list[str]
    commands: list[str]
    sources: list[str]
    versions: str | None = None
    last: tuple[int, ...] = (0,)
    branch: int | None = None
    any_gpu: bool = False
    with_nvswitch: list[str] = []
    note: str | None = None

    def is_for(self, machine: Machine) -> bool:
        if self.versions:  # a derivative counts its versions in its own way
            in_range = satisfies(machine.distribution_version or "", self.versions)
            return machine.distribution in self.systems and bool(in_range)
        return not {machine.distribution, *machine.distribution_like}.isdisjoint(self.systems)


class Recipes(Table, frozen=True):
    driver: list[Recipe]
    container_toolkit: list[Recipe]


@cache
def load() -> Recipes:
    return read_builtin("drivers.toml", Recipes)
