"""A bug report: what was read of this host, less secrets and user names, as a folder for `--root`."""

import io
import json
import posixpath
import tarfile
from collections.abc import Callable, Iterator, Mapping

from strata_setup import __version__
from strata_setup.host.machine import CAPTURE, CAPTURE_VERSION, Host
from strata_setup.host.paths import HostPath
from strata_setup.writer.redaction import card_id_hider, name_hider, public_text, relevant

TOP = "strata-setup-report"


def is_report(data: bytes) -> bool:
    try:
        with tarfile.open(fileobj=io.BytesIO(data)) as tar:
            return f"{TOP}/{CAPTURE}" in tar.getnames()
    except (tarfile.TarError, EOFError, OSError):
        return False


def archive(
    host: Host, shown: object, is_ours: Callable[[HostPath], bool], excerpts: Mapping[HostPath, str]
) -> bytes:
    """Pack a tar.gz of all that was looked at.

    `shown` is what we made of it. `excerpts` stand in for files.
    """
    hide_names, hide_ids = name_hider(host), card_id_hider(host)

    def hide(text: str) -> str:
        return hide_ids(hide_names(text))

    entries: dict[str, bytes | str | None] = {}  # a file's content, a link's target, or a folder
    dates = {}  # of two tables that the user put in place by hand, the newer one counts
    for text, data in list(host.tree.seen.items()):
        path = HostPath(host.tree, text)
        for link, target in _links(host, path):
            entries[_name(host, hide(link))] = _name(host, hide(target))
        name = _name(host, hide(str(path.resolve())))
        dates[name] = int(path.modified()) if data else 0
        if path.is_dir():
            entries[name] = None
        elif path.resolve() in excerpts:
            entries[name] = hide(excerpts[path.resolve()]).encode(errors="backslashreplace")
        elif data is not None:
            entries[name] = hide(public_text(path, data, ours=is_ours(path))).encode(errors="surrogateescape")
        elif path.exists():
            entries.setdefault(name, b"")
    capture = {
        "version": CAPTURE_VERSION,
        "strata_setup": __version__,
        "windows": host.windows,
        "env": relevant({**host.env, "PATH": _used_folders(host)}),
        "observations": host.observations,
        "result": shown,
    }
    entries[CAPTURE] = hide(json.dumps(capture, indent=1, ensure_ascii=False)).encode(
        errors="backslashreplace"
    )
    return _pack(entries, dates)


def _used_folders(host: Host) -> str:
    """Return PATH, less the folders in which we found nothing: it tells much about a person."""
    seen = [HostPath(host.tree, text) for text in host.tree.seen]
    holding = {path.parent for path in seen if path.is_file()}
    return host.separator.join(
        str(folder) for folder in host.search_path(host.env.get("PATH", "")) if folder in holding
    )


def _links(host: Host, path: HostPath) -> Iterator[tuple[str, str]]:
    """Yield each link on the way to a path, with where it leads in the end."""
    while path != path.parent:
        link = HostPath(host.tree, host.tree.syntax.join(str(path.parent.resolve()), path.name))
        if (target := link.resolve()) != link:
            yield str(link), str(target)
        path = path.parent


def _name(host: Host, text: str) -> str:
    return "/".join(host.tree.parts(text))


def _pack(entries: dict[str, bytes | str | None], dates: Mapping[str, int]) -> bytes:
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
                member.size, member.mtime = len(entry), dates.get(name, 0)
            tar.addfile(member, io.BytesIO(entry) if isinstance(entry, bytes) else None)
    return packed.getvalue()
