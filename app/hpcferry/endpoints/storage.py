"""Finds a site's storage areas, and the free space in an area."""

import contextlib
import os
import re
import time

from hpcferry.endpoints.base import Endpoint
from hpcferry.model.errors import FileError, NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.files.locations import Location
from hpcferry.model.sites.storage import Area, AreaKind, AreaRule, AreaUse, FreeSpace, Preset
from hpcferry.model.text import shown
from hpcferry.ssh import storage
from hpcferry.ssh.shell import Shell
from hpcferry.system.tasks import all_of

NOT_MOUNTED = "The transfer host does not mount it."
_USUAL_AREAS = (
    AreaRule("Home", "$HOME", AreaKind.HOME),
    *(AreaRule(name.title(), f"${name}", AreaKind.PROJECT) for name in ("PROJECT", "HPCVAULT")),
    *(AreaRule(name.title(), f"${name}", AreaKind.WORK) for name in ("WORK", "HPCWORK")),
    *(AreaRule(name.title(), f"${name}", AreaKind.SCRATCH) for name in ("SCRATCH", "FASTTMP", "HPC_SCRATCH")),
    *(AreaRule(name.title(), f"${name}", AreaKind.TAPE) for name in ("ARCHIVE", "PERM")),
)


async def shell_of(endpoint: Endpoint) -> Shell | None:
    return await endpoint.ssh.shell() if endpoint.ssh else None


async def find_areas(endpoint: Endpoint, preset: Preset | None) -> tuple[list[Area], bool]:
    """Returns the areas, and whether workspaces can be allocated. The contents of a tape area are never listed."""
    if not endpoint.ssh:
        return await _areas_without_ssh(endpoint), False
    shell = await endpoint.ssh.shell()
    variables, workspaces, can_allocate = await storage.survey_account(shell) if shell else ({}, [], False)
    variables |= {"HOME": await endpoint.resolve(b"~"), "USER": os.fsencode(endpoint.ssh.connection.host.user)}
    variables["USER_INITIAL"] = variables["USER"][:1]

    def expanded(rule: AreaRule) -> bytes:
        if any(name not in variables for name in re.findall(r"\$(\w+)", rule.path)):
            return b""
        return re.sub(rb"\$(\w+)", lambda found: variables[found[1].decode()], rule.path.encode())

    async def look(path: bytes, rule: AreaRule, expires: float | None) -> Area | None:
        try:
            real = await endpoint.resolve(path)
            return (
                Area(Location(endpoint.label, real), rule, expires)
                if (await endpoint.stat(real)).kind is Kind.FOLDER
                else None
            )
        except NotFound:
            if not (shell and await storage.is_folder(shell, path)):
                return None
            problem = NOT_MOUNTED
        except FileError as error:
            problem = error.reason
        return Area(Location(endpoint.label, path), rule, expires, problem)

    wanted: list[tuple[bytes, AreaRule, float | None]] = [
        (expanded(rule), rule, None) for rule in (*(preset.areas if preset else ()), *_USUAL_AREAS)
    ]
    wanted += [
        (workspace.path, AreaRule(f"Workspace {shown(workspace.name[:50])}", "", AreaKind.WORKSPACE), workspace.expires)
        for workspace in workspaces
    ]
    usable = [(path, rule, expires) for path, rule, expires in wanted if path.startswith(b"/") and b"\0" not in path]
    areas: dict[bytes, Area] = {}
    for area in await all_of(look(path, rule, expires) for path, rule, expires in usable):
        if area:
            areas.setdefault(area.place.path, area)
    return sorted(areas.values(), key=lambda area: list(AreaKind).index(area.rule.kind)), can_allocate


async def _areas_without_ssh(endpoint: Endpoint) -> list[Area]:
    """Returns the folder in which the site opens, or the buckets if no file can lie in that folder."""
    try:
        start = await endpoint.resolve(b"~")
        if start != b"/" or not endpoint.traits.has_buckets:
            return [Area(Location(endpoint.label, start), AreaRule("Your files", "", AreaKind.PROJECT))]
        names = [bucket.name for bucket in await endpoint.list_roughly(start)]
    except FileError:
        return []
    rules = {name: AreaRule(f"Bucket {shown(name)}", "", AreaKind.BUCKET) for name in names}
    return [Area(Location(endpoint.label, start + name), rule) for name, rule in rules.items()]


async def use_of(endpoint: Endpoint, area: Area) -> AreaUse:
    """Measures how full an area is. An area on tape is not touched."""
    can_measure = not area.problem and area.rule.kind not in (AreaKind.TAPE, AreaKind.BUCKET)
    return AreaUse(area, await room_at(endpoint, area.place.path) if can_measure else None, time.time())


async def room_at(endpoint: Endpoint, path: bytes) -> FreeSpace:
    """Returns the free space at `path`, or at the nearest folder above it that exists."""
    for folder in reversed([b"~", *paths.lineage(path)]):
        with contextlib.suppress(FileError):
            real = await endpoint.resolve(folder)
            free = await endpoint.free_space(real)
            shell = await shell_of(endpoint)
            if not (disk := shell and await storage.disk_of(shell, real)):
                return FreeSpace(f"{endpoint.label}, {(free or 0) >> 30} GiB", free)
            quota = disk.quota
            name = f"{endpoint.label}:{shown(disk.mount)} {quota.shared_by}".strip()
            return FreeSpace(
                name, free, disk.free_files, quota.bytes_left, quota.files_left, quota.is_complete, quota.bytes_limit
            )
    return FreeSpace(endpoint.label, None)
