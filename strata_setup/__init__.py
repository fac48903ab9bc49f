"""Gets every AMD card of a Strata host onto a GEMM tuning table that fits.

The names in `__all__` are the public API; every submodule is private.
"""

__version__ = "0.1.0"
__all__ = [
    "Document",
    "Options",
    "Plan",
    "SetupError",
    "__version__",
    "add_table",
    "apply",
    "bench",
    "check",
    "check_tables",
    "detect",
    "export_table",
    "list_tables",
    "optimize",
    "plan",
    "remove_table",
    "report",
    "tune",
    "undo",
    "use_table",
]

TYPE_CHECKING = False  # nothing is imported until `__main__` has taken the current folder off the path
if TYPE_CHECKING:
    from strata_setup.api import (
        Document,
        Options,
        Plan,
        SetupError,
        add_table,
        apply,
        bench,
        check,
        check_tables,
        detect,
        export_table,
        list_tables,
        optimize,
        plan,
        remove_table,
        report,
        tune,
        undo,
        use_table,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module("strata_setup.api"), name)
