"""The models, and the products that each computes: what its table should cover, and what tuning measures."""

from collections.abc import Mapping, Set
from typing import Any, NamedTuple

from strata_setup import resources
from strata_setup.blas import BOTH, Blas
from strata_setup.catalog.table import Case, Shape, Table, parse_case


class Model(NamedTuple):
    """A model, as `tables/shapes.yaml` has it. Of one that is not there, we know only the `arch`."""

    arch: str  # as a run config names it
    name: str
    cases: Mapping[Blas, tuple[Case, ...]] = dict.fromkeys(BOTH, ())
    own_engine: str | None = None  # the program that runs it, where that reads no tables
    package: str | None = None  # that program's folder in the app's store

    @property
    def is_known(self) -> bool:
        """Whether we know its shapes."""
        return any(self.cases.values())

    def shapes(self, blas: Blas) -> frozenset[Shape]:
        return frozenset(case.shape for case in self.cases[blas])

    def covered_by(self, table: Table) -> frozenset[Shape]:
        """Return its shapes that a table has rows for."""
        return self.shapes(table.blas) & table.shapes

    def has_few_in(self, shapes: Set[Shape], blas: Blas) -> bool:
        """Tell whether these make up less than half of its shapes."""
        return 2 * len(shapes & self.shapes(blas)) < len(self.shapes(blas))


def _model(arch: str, entry: Mapping[str, Any]) -> Model:
    cases = {
        blas: tuple(
            parse_case([*shape.split(), tokens])
            for group in entry.get(blas.name, ())
            for shape in group["geometries"]
            for tokens in group["tokens"]
        )
        for blas in BOTH
    }
    return Model(arch, entry["name"], cases, entry.get("own_engine"), entry.get("package"))


MODELS = {
    arch: _model(arch, entry)
    for arch, entry in resources.load(resources.TABLES, "shapes.yaml")["models"].items()
}
USUAL_MODEL = next(iter(MODELS.values()))  # of a config that names none


def model_named(arch: str | None) -> Model:
    return MODELS.get(arch, Model(arch, arch)) if arch else USUAL_MODEL


def model_of(table: Table) -> Model:
    """Return the model of which a table covers the most shapes; the usual one, if it covers none."""
    return max(MODELS.values(), key=lambda model: len(model.covered_by(table)))
