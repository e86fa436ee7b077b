"""Saving the package lists of the environments that a plan leaves out: beside the plan, and at the new center.

The user may edit a saved list. So no file is ever replaced: a list with other contents gets the next free name.
"""

import contextlib
import dataclasses
import functools
import io
import itertools
from collections.abc import Iterator
from pathlib import Path

from hpcferry.browse import pipes
from hpcferry.browse.explore import excerpt
from hpcferry.copy.budget import Budget
from hpcferry.endpoints.base import Endpoint
from hpcferry.migration.environments import read_packages
from hpcferry.migration.session import MigrationSession
from hpcferry.model.errors import FileError, OutOfSpace, Refused
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.files.locations import Location
from hpcferry.model.migration.packages import PackageList, Tool, environment_name
from hpcferry.model.sites.storage import AreaKind
from hpcferry.model.text import counted, shown, time_text
from hpcferry.system.tasks import in_thread

_FILE_ENDINGS = {Tool.CONDA: "-environment.yml", Tool.PIP: "-requirements.txt"}


async def save_all(session: MigrationSession) -> None:
    """Reads each environment that is left out, and saves its list beside the plan."""
    folder = session.path.with_name(f"{session.path.stem}-packages")
    lists = []
    # The site that was surveyed last comes first, which can save a VPN switch.
    for earlier in reversed(_wanted(session)):
        site = earlier.environment.site or ""
        lists.append(await session.at(site, "Reading package lists", functools.partial(_save, earlier, folder)))
    session.progress.package_lists = lists[::-1]
    await session.save()
    for failed in (saved for saved in lists if not saved.file):
        session.say(f"Warning: The package list of {failed.environment} was not saved. {' '.join(failed.remarks)}")
    if count := sum(bool(saved.file) for saved in lists):
        session.say(f"Saved {counted(count, 'package list')} in {shown(str(folder))}")


def _wanted(session: MigrationSession) -> list[PackageList]:
    """Returns an entry for each environment that is left out. That is its earlier list, if it has one."""
    progress = session.progress
    visited = {part.source.site for part in session.plan.moving}
    earlier = {(saved.part, saved.environment): saved for saved in progress.package_lists}
    names = {saved.name.casefold() for saved in earlier.values()}
    wanted = []
    for part in session.plan.parts:
        is_unread_tape = part.skip and part.kind is AreaKind.TAPE
        if is_unread_tape or not (progress.is_surveyed(part) and part.source.site in visited):
            continue
        survey = progress.surveys[part.name]
        touches_left_out = paths.overlap_test(part.leave_out)
        # An environment that has gone from the old center keeps its list, which is now the only record of it.
        gone = (saved.folder for saved in earlier.values() if saved.part == part.name and saved.file)
        for folder in sorted({*survey.environments, *gone}):
            if not (part.skip or any(touches_left_out(paths.join(folder, name)) for name in (b"lib", b"conda-meta"))):
                continue
            place = Location(part.source.site, paths.join(survey.path, folder) if folder else survey.path)
            if not (entry := earlier.get((part.name, place))):
                name = next(name for name in _numbered(environment_name(place.path)) if name.casefold() not in names)
                names.add(name.casefold())
                entry = PackageList(part.name, folder, place, name)
            wanted.append(entry)
    return wanted


async def _save(earlier: PackageList, folder: Path, endpoint: Endpoint) -> PackageList:
    try:
        packages = await read_packages(endpoint, earlier.environment.path)
        if not (packages.count or packages.by_hand):
            return await _without_new_list(earlier, "No package was found in it.")
    except FileError as error:
        return await _without_new_list(earlier, f"It could not be read. {error.message}")
    content = packages.as_file(earlier.name, earlier.environment)
    try:
        file = await in_thread(lambda: _write(folder / f"{earlier.name}{_FILE_ENDINGS[packages.tool]}", content))
    except OSError as error:
        return await _without_new_list(earlier, f"{shown(str(folder))} cannot be written: {error.strerror}.")
    return dataclasses.replace(
        earlier, tool=packages.tool, count=packages.count, file=str(file), copy=None, remarks=tuple(packages.remarks)
    )


async def _without_new_list(earlier: PackageList, problem: str) -> PackageList:
    """Keeps the earlier list if its file is still there, and says how old that list is."""
    if earlier.file:
        with contextlib.suppress(OSError):
            written = (await in_thread(Path(earlier.file).stat)).st_mtime
            age = f"The list is from {time_text(written)}, because no newer list could be made."
            kept = [remark for remark in earlier.remarks if not remark.startswith("The list is from")]
            return dataclasses.replace(earlier, copy=None, remarks=(*kept, f"{age} {problem}"))
    return dataclasses.replace(earlier, count=0, file="", copy=None, remarks=(problem,))


def _numbered(stem: str, ending: str = "") -> Iterator[str]:
    yield stem + ending
    yield from (f"{stem}-{number}{ending}" for number in itertools.count(2))


def _write(wanted: Path, content: bytes) -> Path:
    """Returns the file that has the content. This call blocks."""
    wanted.parent.mkdir(mode=0o700, exist_ok=True)
    candidates = map(wanted.with_name, _numbered(wanted.stem, wanted.suffix))
    file = next(file for file in candidates if not file.exists() or file.read_bytes() == content)
    if not file.exists():
        draft = file.with_name(f".{file.name}.new")
        draft.write_bytes(content)
        draft.replace(file)
    return file


async def upload_all(session: MigrationSession, endpoint: Endpoint) -> None:
    """Copies the lists into the home folder at the new center. A store or a WebDAV server cannot use them."""
    lists = session.progress.package_lists = [
        dataclasses.replace(saved, copy=None) for saved in session.progress.package_lists
    ]
    if not (endpoint.ssh and endpoint.folders and any(saved.file for saved in lists)):
        return
    # If this fails, the report says that the user must copy the list, which is still on this computer.
    with contextlib.suppress(FileError, Refused, OutOfSpace):
        folder = paths.join(await endpoint.resolve(b"~"), b"hpcferry-packages-%s" % session.progress.id[:6].encode())
        if not await endpoint.find(folder):
            await endpoint.folders.make_folder(folder, 0o700)
        for index, saved in enumerate(lists):
            if saved.file:
                with contextlib.suppress(FileError, OSError):
                    path = await _upload(Path(saved.file), endpoint, folder, session.centers.budget)
                    lists[index] = dataclasses.replace(saved, copy=Location(endpoint.label, path))


async def _upload(file: Path, endpoint: Endpoint, folder: bytes, budget: Budget) -> bytes:
    async def connect(_: bool) -> Endpoint:
        return endpoint

    content = await in_thread(file.read_bytes)
    names = _numbered(file.stem, file.suffix)
    while there := await endpoint.find(path := paths.join(folder, next(names).encode())):
        if there.kind is Kind.FILE and (await excerpt(endpoint, path, 0, len(content) + 1)).data == content:
            return path
    await pipes.put(pipes.ReconnectingEndpoint(connect, budget), path, io.BytesIO(content).read, overwrite=False)
    return path
