"""A bug report: what was read of this host, less secrets and user names, as a folder for `--root`."""

import contextlib
import getpass
import io
import json
import posixpath
import re
import tarfile
from collections.abc import Callable, Iterator

from strata_setup import __version__
from strata_setup.catalog.table import HEADER_WORD
from strata_setup.engine import config, installs, variables
from strata_setup.errors import BadInput
from strata_setup.host.machine import CAPTURE, CAPTURE_VERSION, Host
from strata_setup.host.paths import HostPath, parse_json
from strata_setup.planner.context import Survey

TOP = "strata-setup-report"
_VARIABLES = re.compile(
    "|".join(variables.ALL)
    + r"|STRATA_(INSTALL_DIR|DATA_DIR|COMPONENTS_DIR|SETTINGS_FILE)|(ROCR|HIP|CUDA)_VISIBLE_DEVICES"
    + r"|HSA_OVERRIDE_GFX_VERSION(_\d+)?|HSA_ENABLE_DXG_DETECTION"
    + r"|(ROCM|HIP|LD_LIBRARY)_PATH|\w+_TENSILE_LIBPATH"
    + r"|PATH|VIRTUAL_ENV|PROGRAMFILES|SYSTEMROOT"
)
# What we read of the engine's own JSON files, other than run configs.
_ENGINE_KEYS = (
    "source",
    "backend",
    "version",
    "platform",
    "archs",
    "lib_dirs",
    "hipblaslt_version",
    "entrypoint",
)
_SYSTEM_FILE = re.compile(r"^/sys/|version(\.h)?$|amdgpu\.ids$")

# A name may hold spaces, as far as the next separator.
_HOME = re.compile(r"""(?i)([/\\](?:home|users)[/\\]+)(?:[^/\\"':;\n]*[^/\\"':;\s](?=[/\\])|[^/\\"':;\s]+)""")
_PATH = re.compile(r"""[/\\][^"':;\n]*""")
# As account names these name nobody, and without them in its paths a report would give another plan.
_IMPERSONAL = re.compile(r"(?i)root|strata|rocm|amd|hip|engine|tools|opt|usr|lib|dev|local|node|device|setup")


def is_report(data: bytes) -> bool:
    try:
        with tarfile.open(fileobj=io.BytesIO(data)) as tar:
            return f"{TOP}/{CAPTURE}" in tar.getnames()
    except (tarfile.TarError, EOFError, OSError):
        return False


def archive(survey: Survey, shown: object) -> bytes:
    """A tar.gz of all that the survey has looked at. `shown` is what we made of it."""
    host, hide = survey.host, _name_hider(survey.host)
    entries: dict[str, bytes | str | None] = {}  # a file's content, a link's target, or a folder
    for text, data in list(host.tree.seen.items()):
        path = HostPath(host.tree, text)
        for link, target in _links(host, path):
            entries[_name(host, hide(link))] = _name(host, hide(target))
        name = _name(host, hide(str(path.resolve())))
        if path.is_dir():
            entries[name] = None
        elif data is not None:
            entries[name] = hide(_public(path, data, _is_ours(path, survey))).encode(errors="surrogateescape")
        elif path.exists():
            entries.setdefault(name, b"")
    capture = {
        "version": CAPTURE_VERSION,
        "strata_setup": __version__,
        "windows": host.windows,
        "env": _relevant({**host.env, "PATH": _used_folders(host)}),
        "observations": host.observations,
        "result": shown,
    }
    entries[CAPTURE] = hide(json.dumps(capture, indent=1, ensure_ascii=False)).encode(
        errors="backslashreplace"
    )
    return _pack(entries)


def _is_ours(path: HostPath, survey: Survey) -> bool:
    store = survey.store
    is_record = re.fullmatch(r"gfx.*-(hipblaslt|rocblas)-.*\.json", path.name) and path.parent == store.folder
    return bool(is_record) or path == store.journal or survey.is_ours(path)


def _public(path: HostPath, data: bytes, ours: bool) -> str:
    """Only what is known to be harmless goes in: a variable may have named any file as a table."""
    text = data.decode(errors="surrogateescape")
    if ours or _SYSTEM_FILE.search(str(path)):
        return text
    try:
        document = parse_json(text, path)
    except BadInput:
        return text if HEADER_WORD.search(text) else "(left out)\n"
    if not isinstance(document, dict):
        return "null\n"
    if "exe" in document:
        public = {key: document[key] for key in config.KEYS if key in document}
        public |= {"args": []} if isinstance(document.get("args"), list) else {}
        if public.get("env") is not None:
            public["env"] = _relevant(public["env"]) if isinstance(public["env"], dict) else "(left out)"
    else:
        public = {key: document[key] for key in (*_ENGINE_KEYS, "installs") if key in document}
        if path.name == installs.MANIFEST:
            public["files"] = [
                {"path": each.get("path")} for each in installs.items_of(document.get("files"), dict)
            ]
        if isinstance(document.get("engine"), dict):
            public["engine"] = {"pinned": document["engine"].get("pinned")}
    return json.dumps(public, indent=1, ensure_ascii=False) + "\n"


def _relevant(env: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in env.items() if _VARIABLES.fullmatch(name)}


def _name_hider(host: Host) -> Callable[[str], str]:
    """Replaces user names in paths: any below /home or Users, and ours wherever it stands as a word."""
    names = {host.env.get(variable, "") for variable in ("USER", "USERNAME", "LOGNAME", "SUDO_USER")}
    with contextlib.suppress(KeyError, OSError, ImportError):
        names.add(getpass.getuser())
    ours = "|".join(re.escape(name) for name in names if len(name) > 2 and not _IMPERSONAL.fullmatch(name))
    word = re.compile(rf"(?<![a-z0-9])(?:{ours or '(?!)'})(?![a-z0-9])", re.IGNORECASE)

    def hide(text: str) -> str:
        text = _HOME.sub(r"\1user", text)
        return _PATH.sub(lambda path: word.sub("user", path[0]), text)

    return hide


def _used_folders(host: Host) -> str:
    """PATH, less the folders in which we found nothing: it tells much about a person."""
    seen = [HostPath(host.tree, text) for text in host.tree.seen]
    holding = {path.parent for path in seen if path.is_file()}
    return host.separator.join(
        str(each) for each in host.search_path(host.env.get("PATH", "")) if each in holding
    )


def _links(host: Host, path: HostPath) -> Iterator[tuple[str, str]]:
    """Each link on the way to a path, with where it leads in the end."""
    while path != path.parent:
        link = HostPath(host.tree, host.tree.syntax.join(str(path.parent.resolve()), path.name))
        if (target := link.resolve()) != link:
            yield str(link), str(target)
        path = path.parent


def _name(host: Host, text: str) -> str:
    return "/".join(host.tree.parts(text))


def _pack(entries: dict[str, bytes | str | None]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, entry in sorted(entries.items()):
            member = tarfile.TarInfo(posixpath.join(TOP, name))
            if entry is None:
                member.type, member.mode = tarfile.DIRTYPE, 0o755
            elif isinstance(entry, str):  # relative, so that it unpacks safely
                member.type = tarfile.SYMTYPE
                member.linkname = posixpath.relpath("/" + entry, posixpath.dirname("/" + name))
            else:
                member.size = len(entry)
            tar.addfile(member, io.BytesIO(entry) if isinstance(entry, bytes) else None)
    return packed.getvalue()
