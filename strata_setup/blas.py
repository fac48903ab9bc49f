"""The two libraries that the engine takes tables for. All that differs between them stands here."""

from typing import NamedTuple


class Blas(NamedTuple):
    """hipBLASLt or rocBLAS as such, whichever copy of it is loaded."""

    name: str  # as in file names and in the JSON
    title: str
    variable: str  # gives the engine its table
    header: str  # the version header, below `include`
    dtypes: tuple[str, ...]  # the first column of its tables
    links: tuple[str, ...]  # what the engine's tuner for it is linked with
    numbered: bool  # its version is one integer, such as 100202, and not text
    default_rows: bool  # a row can say `default`; so a kernel must gain `--min-gain` to get one
    signed_ids: bool
    row_comments: bool  # a comment may follow a row's last field
    takes_folder: bool  # its variable may name a folder, in which each card finds its own table
    variable_takes_arch_folders: bool  # it looks in `<arch>/` below the folder of `kernel_variable`

    def __str__(self) -> str:
        return self.name

    @property
    def kernel_variable(self) -> str:
        """The variable that moves the folder of its kernel files."""
        return f"{self.name.upper()}_TENSILE_LIBPATH"

    def label(self, version: str | None) -> str:
        """Name a version for people: `hipBLASLt 1.2.2`, and rocBLAS's without an empty last part."""
        if version and self.numbered and version.isdecimal():
            number = int(version)
            version = f"{number // 100000}.{number // 100 % 1000}.{number % 100}"
        return f"{self.title} {version.removesuffix('.')}" if version else self.title

    def spell(self, version: str) -> str:
        """Spell a version as a table's header does: `1.2.2` is 100202."""
        if not self.numbered:
            return version
        if "." not in version:
            return str(int(version))
        major, minor, patch = map(int, version.split("."))
        return str(major * 100000 + minor * 100 + patch)

    def json_version(self, version: str | None) -> int | str | None:
        return int(version) if version and self.numbered and version.isdecimal() else version


HIPBLASLT = Blas(
    name="hipblaslt",
    title="hipBLASLt",
    variable="STRATA_HIPBLASLT_TUNING",
    header="hipblaslt/hipblaslt-version.h",
    dtypes=("f16", "bf16"),
    links=("hipblaslt", "hipblas", "amdhip64"),
    numbered=True,
    default_rows=False,
    signed_ids=False,
    row_comments=False,
    takes_folder=False,
    variable_takes_arch_folders=False,
)
ROCBLAS = Blas(
    name="rocblas",
    title="rocBLAS",
    variable="STRATA_ROCBLAS_TUNING",
    header="rocblas/internal/rocblas-version.h",
    dtypes=("f16o",),
    links=("rocblas", "amdhip64"),
    numbered=False,
    default_rows=True,
    signed_ids=True,
    row_comments=True,
    takes_folder=True,
    variable_takes_arch_folders=True,
)
BOTH = (HIPBLASLT, ROCBLAS)
BY_NAME = {blas.name: blas for blas in BOTH}
