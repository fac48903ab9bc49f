"""Every table that matters to one engine under one order of libraries, read and checked."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from strata_setup.blas import BOTH, HIPBLASLT, ROCBLAS, Blas
from strata_setup.catalog import files, shapes
from strata_setup.catalog.files import TableFile
from strata_setup.catalog.ids import Build, Fit
from strata_setup.catalog.kernels import find_kernels
from strata_setup.catalog.table import file_names, table_name
from strata_setup.engine import model, variables
from strata_setup.engine.abilities import Abilities
from strata_setup.engine.discovery import Launcher
from strata_setup.engine.model import Launch
from strata_setup.engine.objections import header_objection
from strata_setup.facts.cards import Cards, archs_of
from strata_setup.facts.common import CommonFacts
from strata_setup.facts.libraries import LibraryOrder
from strata_setup.facts.offers import Offer, find_offers, identified
from strata_setup.host import chips, kfd
from strata_setup.host.paths import HostPath
from strata_setup.options import ARCH

Slot = tuple[Blas, str]  # a library and an architecture
FitKey = tuple[bytes | None, str]  # a table's content and an architecture


class Shelf(NamedTuple):
    launch: Launch  # with today's variables
    offers: Mapping[Slot, Sequence[Offer]]  # named for the library's version, in the order of search
    given: Mapping[HostPath, Offer]  # each file that the variables, or the engine's own look-up, can lead to
    places: Mapping[HostPath, TableFile]  # what lies where we might put a copy
    ours: frozenset[HostPath]  # those of them that we may replace
    tuning_is_writable: bool
    builds: Mapping[Slot, Build]

    def fit(self, offer: Offer, arch: str) -> Fit:
        if offer.is_new:  # its ids were taken from the index
            return Fit("fit")
        return self.launch.fits.get((offer.file.data, arch), Fit("unchecked", "it is for another version"))

    def is_for_another_build(self, offer: Offer, blas: Blas, arch: str) -> bool:
        """Whether it was tuned or carried on another build of the library than the installed one."""
        return _is_for_another_build(offer, self.builds[blas, arch])


def gather_shelf(
    common: CommonFacts,
    launcher: Launcher,
    order: LibraryOrder,
    envs: Sequence[Mapping[str, str]],
    cards: Cards,
    chosen_ids: Mapping[str, str],
) -> Shelf:
    """`envs` are today's variables, and any others that a plan may start from."""
    host, engine = common.host, launcher.engine
    named = {text: file for env in envs for text, file in _named_files(common, launcher, env)}
    named_archs = [file.table.arch for file in named.values() if file.table]
    if common.options.arch:  # we look at no card, so only their tables tell of the others
        named_archs += _archs_in_folders(common, launcher, envs[0])
    archs = list(dict.fromkeys([*common.options.arch, *archs_of(cards.all), *filter(_is_arch, named_archs)]))
    names = {
        (blas, arch): table_name(arch, blas, order.libraries[blas].version or "")
        for blas in BOTH
        for arch in archs
    }
    looked_up = dict(_files_in_folders(common, launcher, envs, names))
    offers = {slot: _offers(common, launcher, slot[1], slot[0], order) for slot in names}
    everything = [offer for each in offers.values() for offer in each]
    reached = named | looked_up
    builds = {
        (library.blas, arch): Build(host, library, arch, find_kernels(host, library, arch, envs[0]))
        for library in order.libraries.values()
        for arch in archs
    }
    fits: dict[FitKey, Fit] = {}
    for slot, build in builds.items():
        fits |= _fits(build, list(reached.values()), offers[slot])
    chosen = (file.table.shapes for file in _chosen_files(common, everything, chosen_ids) if file.table)
    known_shapes = frozenset().union(*map(shapes.engine_shapes, BOTH), *chosen)
    launch = Launch(
        abilities=engine.abilities if engine else Abilities(),
        built_for=engine.archs if engine else (),
        shapes=None if engine and engine.has_other_shapes else known_shapes,
        windows=host.windows,
        cwsr=any(arch in chips.CWSR_UNSAFE for arch in archs) and kfd.cwsr_is_on(host),
        integrated=frozenset(archs_of(card for card in cards.used if card.gpu.integrated)),
        tuning=str(engine.tuning) if engine else None,
        env=envs[0],
        libraries=order.libraries,
        kernels={slot: build.kernels for slot, build in builds.items()},
        files=reached,
        fits=fits,
    )
    folders = [common.state.shipped_copies, common.state.rocblas_copies, *([engine.tuning] if engine else [])]
    places = {
        path: files.load(path)
        for folder in folders
        for name in names.values()
        if (path := folder / name).exists()
    }
    return Shelf(
        launch=launch,
        offers=offers,
        given={file.path: identified(common, engine, file, everything) for file in reached.values()},
        places=places,
        ours=frozenset(filter(common.is_as_we_left_it, places)),
        tuning_is_writable=_tuning_is_writable(common, launcher),
        builds=builds,
    )


def _fits(build: Build, given: Sequence[TableFile], offers: Sequence[Offer]) -> dict[FitKey, Fit]:
    fits = {
        (file.data, build.arch): build.check(file)
        for file in (*given, *(offer.file for offer in offers))
        if file.table and file.table.rows and not header_objection(file.table, build.arch, build.library)
    }
    for offer in offers:  # a rebuilt library can shift ids onto other kernels of the right kind
        if fits.get((offer.file.data, build.arch)) == Fit("fit") and _was_named_elsewhere(offer, build):
            from strata_setup.facts.carrying import fit_by_names

            fits[offer.file.data, build.arch] = fit_by_names(build, offer)
    return fits


def _was_named_elsewhere(offer: Offer, build: Build) -> bool:
    """A published table may be for any build, whichever it was first used with here."""
    record = offer.record if offer.provenance in ("added", "config", "option") else None
    if record and record.identity and build.library.path:
        return record.identity != build.identity
    return _is_for_another_build(offer, build)


def _is_for_another_build(offer: Offer, build: Build) -> bool:
    if not (offer.record and offer.provenance in ("tuned", "carried") and build.library.path):
        return False
    return offer.record.identity != build.identity


def _named_files(
    common: CommonFacts, launcher: Launcher, env: Mapping[str, str]
) -> Iterator[tuple[str, TableFile]]:
    for blas in BOTH:
        value = env.get(blas.variable, "")
        is_list = not blas.takes_folder and not _path(common, launcher, value).is_file()
        for text in filter(None, value.split(common.host.separator) if is_list else [value]):
            path = _path(common, launcher, text)
            if not (blas.takes_folder and path.is_dir()):
                yield text, files.load(path)


def _archs_in_folders(common: CommonFacts, launcher: Launcher, env: Mapping[str, str]) -> list[str]:
    """Those with a table in a folder that the engine is told to look in."""
    folders = [_path(common, launcher, env[ROCBLAS.variable])] if env.get(ROCBLAS.variable) else []
    if launcher.engine and variables.switch(env):
        folders.append(launcher.engine.tuning)
    return [file.name.partition("-")[0] for folder in folders for file in folder.glob("gfx*.txt")]


def _files_in_folders(
    common: CommonFacts, launcher: Launcher, envs: Sequence[Mapping[str, str]], names: Mapping[Slot, str]
) -> Iterator[tuple[str, TableFile]]:
    """The files that the engine finds by their names."""
    for (blas, _), name in names.items():
        folders = [env.get(blas.variable) for env in envs] if blas.takes_folder else []
        if launcher.engine and blas is HIPBLASLT:
            folders.append(str(launcher.engine.tuning))
        for folder in filter(None, folders):
            if (path := _path(common, launcher, folder) / name).exists():
                yield model.inside(folder, name), files.load(path)


def _offers(
    common: CommonFacts, launcher: Launcher, arch: str, blas: Blas, order: LibraryOrder
) -> list[Offer]:
    version = order.libraries[blas].version
    if not version:
        return []
    wanted = file_names(arch, blas, version)
    found = find_offers(common, launcher.engine, wanted[0].removesuffix(".txt") + "*")
    return [
        offer
        for offer in found
        if offer.file.path.name.startswith(wanted) or _is_record_alone(offer, wanted[0])
    ]


def _is_arch(text: str) -> bool:
    return bool(re.fullmatch(ARCH, text))


def _is_record_alone(offer: Offer, name: str) -> bool:
    return offer.file.path.name == name.removesuffix(".txt") + ".json"


def _chosen_files(
    common: CommonFacts, offers: Sequence[Offer], ids: Mapping[str, str]
) -> Iterator[TableFile]:
    """To choose a table is to say that the config's model computes its shapes, also after an upgrade."""
    for table_id in ids.values():
        yield from files.tables_in(common.state.kept / table_id, "*.txt")
        yield from (offer.file for offer in offers if offer.file.id == table_id)


def _tuning_is_writable(common: CommonFacts, launcher: Launcher) -> bool:
    if not launcher.engine:
        return False
    folder = launcher.engine.tuning if launcher.engine.tuning.exists() else launcher.engine.folder
    return folder.is_dir() and common.host.observe(
        f"writable {folder}", lambda: os.access(folder.local, os.W_OK)
    )


def _path(common: CommonFacts, launcher: Launcher, text: str) -> HostPath:
    return common.host.path(text, launcher.config.cwd if launcher.config else None)
