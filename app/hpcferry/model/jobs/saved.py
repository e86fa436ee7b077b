"""Saved jobs and past runs, as plain data."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpcferry.model.errors import BadInput
from hpcferry.model.files import paths
from hpcferry.model.files.locations import Location, SiteName
from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.direct import MOST_LOGINS, Way
from hpcferry.model.jobs.file_lists import checked_paths
from hpcferry.model.jobs.filters import LIMITS, Rules
from hpcferry.model.jobs.pace import Pace, parse_rate
from hpcferry.model.jobs.request import Action, Request, Route, Verify
from hpcferry.model.jobs.status import JobState
from hpcferry.model.jobs.watching import USUAL_QUIET_SECONDS, parse_quiet_time
from hpcferry.model.settings import checked_name, checked_table, choice_in, parse_cache_limit
from hpcferry.model.sites.values import checked_number
from hpcferry.model.units.schedules import Schedule

_KINDS: dict[str, type] = {
    **dict.fromkeys(("action", "destination", "as", "schedule", "route", "verify", "on_conflict"), str),
    **dict.fromkeys(("way", "cache_limit", "limit", "priority", "ssh_config", "max_delete", *LIMITS), str),
    **dict.fromkeys(("logins", "via", "files_from", "chmod", "quiet_for"), str),
    **dict.fromkeys(("sources", "exclude", "filters", "include", "files"), list),
    **dict.fromkeys(("checksum", "delete", "allow_empty_source", "in_place", "literal", "follow_links", "watch"), bool),
    **dict.fromkeys(("leave_out_links", "substitute_names"), bool),
}


def usual_policy(action: Action, *, watch: bool = False) -> OnConflict:
    if watch:  # it replaces files at any time, so it must keep those that the user has edited
        return OnConflict.NEWER
    return OnConflict.OVERWRITE if action.compares else OnConflict.ASK


def policies_for(action: Action) -> tuple[OnConflict, ...]:
    """Returns the answers to conflicts that the user is offered for a saved job."""
    for_all = OnConflict.NEWER, OnConflict.OVERWRITE, OnConflict.SKIP
    return for_all if action.compares else (*for_all, OnConflict.RENAME, OnConflict.ASK)


@dataclass(frozen=True)
class SavedJob:
    name: str
    request: Request
    schedule: str = ""
    ssh_config: Path | None = None

    def settings(self) -> dict[str, object]:
        """Returns the settings that differ from their defaults, in the form that the file stores."""
        request = self.request.as_typed()
        links = {followed.real: followed.link + b"/" for followed in request.followed_links}
        usual = usual_policy(request.action, watch=request.watch)
        given = {
            "action": request.action.value,
            "sources": [typed_place(Location(request.source_site, links.get(path, path))) for path in request.sources],
            "literal": not request.has_wildcards and any(map(paths.has_wildcards, request.sources)),
            "include": list(request.includes),
            "files_from": request.list_file,
            "files": [] if request.list_file else [_typed_in_list(path) for path in request.listed],
            "destination": typed_place(request.destination),
            "as": typed_place(Location(None, request.target_name)),
            "schedule": self.schedule,
            "route": request.route is not Route.AUTO and request.route.value,
            "way": request.way and request.way.value,
            "verify": request.verify is not Verify.CHECKSUM and request.verify.value,
            "on_conflict": request.on_conflict is not usual and request.on_conflict.value,
            "follow_links": request.follow_links,
            "leave_out_links": request.leave_out_links,
            "substitute_names": request.substitute_names,
            "chmod": request.chmod,
            "watch": request.watch,
            "quiet_for": request.quiet_seconds != USUAL_QUIET_SECONDS and f"{request.quiet_seconds} s",
            "checksum": request.by_checksum,
            "delete": request.delete_extras,
            "allow_empty_source": request.allow_empty_source,
            "max_delete": None if request.max_delete is None else str(request.max_delete),
            "logins": request.logins > 1 and str(request.logins),
            "via": request.via,
            "in_place": request.in_place,
            "filters": list(request.filter_sets),
            **request.rules.settings(),
            "exclude": [*request.excludes, *request.rules.exclude],
            "cache_limit": request.cache_limit and f"{request.cache_limit} B",
            "limit": request.pace.limit and f"{request.pace.limit} B/s",
            "priority": request.pace.priority,
            "ssh_config": self.ssh_config and str(self.ssh_config),
        }
        return {key: value for key, value in given.items() if value}


def typed_place(place: Location) -> str:
    try:
        return (f"{place.site}:" if place.site else "") + place.path.decode()
    except UnicodeDecodeError:
        raise BadInput(f"{place} cannot be saved, since its name is not UTF-8.", "Use the folder above it.") from None


def _typed_in_list(path: bytes) -> str:
    """Returns a listed path as text. Slashes protect spaces at its ends, which reading the file would remove."""
    text = typed_place(Location(None, path))
    return text if text == text.strip() else f"./{text}/"


def _listed_in(given: dict[str, Any], source: bytes) -> tuple[bytes, ...]:
    """Checks the settings that narrow a job, and returns the paths in "files"."""
    for key in ("include", "files", "files_from"):
        if key in given and not given[key]:
            raise BadInput(f"“{key}” is empty.", "Fill it in, or remove it to take all files.")
    if "files" in given and "files_from" in given:
        raise BadInput("It has both “files” and “files_from”.", "Remove one of them.")
    if "files_from" in given and not os.path.isabs(os.path.expanduser(given["files_from"])):
        raise BadInput("“files_from” depends on the folder that HPC Ferry is started in.", "Give its full path.")
    return checked_paths(map(str.encode, given["files"]), "“files”", source) if "files" in given else ()


def saved_job_from(name: str, table: object) -> SavedJob:
    given = checked_table(table, _KINDS)
    if not (given.get("sources") and given.get("destination")):
        raise BadInput("It needs “sources” and a “destination”.", 'Write them like "fau:/lustre/run42".')
    places = [Location.parse(text) for text in (*given["sources"], given["destination"])]
    *sources, destination = places
    if len({source.site for source in sources}) > 1:
        raise BadInput("Its sources are on several sites.", "Save one job for each site.")
    relative = [place for place in places if not (place.site or os.path.isabs(os.path.expanduser(place.path)))]
    if relative:
        raise BadInput(f"“{relative[0]}” depends on the folder that HPC Ferry is started in.", "Give its full path.")
    action = choice_in(given, "action", Action.COPY)
    if given.get("delete") and action is not Action.SYNC:
        raise BadInput("Only a sync can delete extra files.", "Remove “delete”, or make it a sync.")
    priority = given.get("priority") or "0"
    if not re.fullmatch(r"[-+]?[0-9]{1,7}", priority):
        raise BadInput("“priority” must be a whole number.", "A job with a higher number goes first.")
    max_delete = given.get("max_delete", "")
    if max_delete and not re.fullmatch(r"[0-9]{1,12}", max_delete):
        raise BadInput("“max_delete” must be a whole number of files.", "Write it with digits only, like 1000.")
    request = Request(
        action,
        sources[0].site,
        tuple(source.path for source in sources),
        destination,
        choice_in(given, "verify", Verify.CHECKSUM),
        choice_in(given, "on_conflict", usual_policy(action, watch=given.get("watch", False))),
        given.get("exclude", ()),
        route=choice_in(given, "route", Route.AUTO),
        cache_limit=parse_cache_limit(given["cache_limit"]) if given.get("cache_limit") else None,
        way=choice_in(given, "way", Way.OWN_KEY) if given.get("way") else None,
        rules=Rules((), *(given.get(key, "") for key in LIMITS)),
        filter_sets=given.get("filters", ()),
        target_name=given.get("as", "").encode(),
        by_checksum=given.get("checksum", False) or action is Action.VERIFY,
        delete_extras=given.get("delete", False),
        saved_as=checked_name(name),
        pace=Pace(int(priority), parse_rate(given.get("limit", ""))),
        in_place=given.get("in_place", False),
        logins=checked_number("logins", given.get("logins", ""), MOST_LOGINS) or 1,
        via=str(SiteName.parse(given["via"])) if given.get("via") else "",
        allow_empty_source=given.get("allow_empty_source", False),
        max_delete=int(max_delete) if max_delete else None,
        includes=given.get("include", ()),
        listed=_listed_in(given, sources[0].path),
        list_file=given.get("files_from", ""),
        has_wildcards=not given.get("literal") and any(paths.has_wildcards(source.path) for source in sources),
        follow_links=given.get("follow_links", False),
        leave_out_links=given.get("leave_out_links", False),
        substitute_names=given.get("substitute_names", False),
        chmod=given.get("chmod", ""),
        watch=given.get("watch", False),
        quiet_seconds=parse_quiet_time(given["quiet_for"]) if given.get("quiet_for") else USUAL_QUIET_SECONDS,
    )
    request.require_valid()
    if schedule := given.get("schedule", ""):
        Schedule.parse(schedule)
    return SavedJob(
        name, request, schedule, Path(given["ssh_config"]).expanduser() if given.get("ssh_config") else None
    )


@dataclass(frozen=True)
class PastRun:
    job: int
    ended: float
    request: Request
    state: JobState
    result: str
    bytes_sent: int


@dataclass(frozen=True)
class SavedStatus:
    job: SavedJob
    last_success: float | None
    last_run: PastRun | None
    next_run: float | None
