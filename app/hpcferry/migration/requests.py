"""The ordinary jobs that carry out one part of a plan."""

import hashlib
import posixpath

from hpcferry.model.errors import Refused
from hpcferry.model.files import paths
from hpcferry.model.files.locations import Location
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action, Request, Route
from hpcferry.model.migration.plan import Part
from hpcferry.model.migration.progress import MigrationProgress
from hpcferry.model.migration.survey import HARMLESS_IN_SSH, KEY_STORES, Survey


def _never_copied_patterns(survey: Survey) -> tuple[str, ...]:
    """Returns the patterns for what is never copied, such as private keys.

    The survey finds keys by their contents. These patterns also cover a key that is made after the survey.
    """
    ssh = "" if survey.lies_in_ssh else "**/.ssh"
    return f"{ssh}/**", *(f"!{ssh}/{name}" for name in HARMLESS_IN_SSH), *KEY_STORES, ".hpcferry-*"


def held_back(part: Part, survey: Survey) -> tuple[bytes, ...]:
    """Returns the paths that are not copied with the tree: left out, sent as archives, or never copied."""
    return *part.leave_out, *part.archives, *survey.never


def packing_folder(progress: MigrationProgress, survey: Survey) -> bytes:
    return paths.join(survey.path, b".hpcferry-%s.archives" % progress.id.encode())


def archive_paths(progress: MigrationProgress, part: Part, survey: Survey, folder: bytes) -> tuple[bytes, bytes]:
    """Returns the path of a folder's archive at the source, and its path at the destination."""
    assert part.destination
    name = b"%s/%s.tar" % (hashlib.sha256(folder).hexdigest()[:12].encode(), paths.basename(folder))
    return paths.join(packing_folder(progress, survey), name), paths.join(part.destination.path, folder + b".tar")


def _folder_and_name(progress: MigrationProgress, part: Part, place: Location) -> tuple[bytes, bytes]:
    """Splits a destination into the folder and the name that a job needs.

    A job uses the name literally, so the name must not be $SCRATCH or ~user.
    """
    given = progress.expanded.get(str(place), place.path)
    path = posixpath.normpath(given)
    if given.startswith(b"./"):  # This is how a user names a folder that really begins with $ or ~.
        path = b"./" + path
    folder, name = paths.split(path)
    if not paths.is_plain_name(name) or (not folder and name.startswith((b"$", b"~"))):
        raise Refused(
            f"{place} cannot be the destination of {part.name}.", "Name a folder inside it, or give its full path."
        )
    return folder, name


def tree_requests(
    progress: MigrationProgress, part: Part, survey: Survey, action: Action, route: Route
) -> list[Request]:
    """Returns the requests that sync or verify the tree of a part.

    The dotfiles of a home folder go to a separate folder, so that they do not replace the new account's dotfiles.
    """
    assert part.destination
    dotfile_patterns: tuple[str, ...] = ("/.*",) if survey.is_home else ()
    targets = [(part.destination, dotfile_patterns)]
    if survey.is_home and part.dotfiles_place:
        targets.append((part.dotfiles_place, ("/*", "!/.*")))
    requests = []
    for place, patterns in targets:
        folder, name = _folder_and_name(progress, part, place)
        requests.append(
            Request(
                action,
                part.source.site,
                (survey.path,),
                Location(place.site, folder),
                on_conflict=OnConflict.OVERWRITE,
                excludes=(*patterns, *_never_copied_patterns(survey)),
                route=route if action is Action.SYNC or route is Route.HOP else Route.AUTO,
                target_name=name,
                by_checksum=action is Action.VERIFY,
                leave_out=held_back(part, survey),
                migration=progress.owner_of(part),
            )
        )
    return requests
