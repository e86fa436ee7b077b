"""What the product promises, judged from the disks alone. Nothing here reads the journal."""

import collections
import fnmatch
import os

from hpcferry.model.jobs.conflicts import OnConflict
from hpcferry.model.jobs.request import Action, Route
from tests.model_test.disks import DAMAGED, EMPTY, FOLDER, Disk, Item, Tree, is_temporary, is_unique, lineage


class Broken(AssertionError):
    """The product has broken a promise."""


def require(condition, complaint):
    if not condition:
        raise Broken(complaint)


class Ledger:
    """Invariant 1: a content disappears only where the user removed it, or asked for that."""

    def __init__(self, disks):
        self._disks = disks
        self.accept()

    def _places(self):
        places = collections.defaultdict(list)
        for disk in self._disks:
            for tree in disk.layers().values():
                for path, item in tree.items():
                    places[item.content].append((disk, path))
        return places

    def accept(self):
        """Takes the disks as they are, after the user has changed them."""
        self._known = self._places()

    def note_written(self, disk, path, content, *, in_place_of=None):
        """Notes one change without a look at the disks, for use while a job is busy there."""
        self._known.pop(in_place_of, None)
        self._known[content].append((disk, path))

    def check(self, transfers):
        """`transfers` are those that have run since the last check."""
        now = self._places()
        for disk, path in now.get(DAMAGED, ()):
            raise Broken(f"Invariant 1: {disk.name}/{path} holds {DAMAGED}.")
        for content, places in self._known.items():
            if is_unique(content) and content not in now:
                disks = {disk for disk, _ in places}
                allowed = any(transfer.may_have_removed(content, disks) for transfer in transfers)
                where = " and ".join(f"{disk.name}/{path}" for disk, path in places)
                require(allowed, f"Invariant 1: {content} was at {where}, and now exists nowhere.")
        self._known = now


def _differ(first: Item | None, second: Item | None):
    """Empty files can be told apart only by their times."""
    return first != second or (first.content == EMPTY and first.mtime != second.mtime)


def _changed_paths(before: Tree, after: Tree):
    return {path for path in before.keys() | after.keys() if _differ(before.get(path), after.get(path))}


def _outcomes_that_cover(path, kinds):
    """A folder's outcome stands for all inside. But a folder can also fail by itself, after its files have arrived."""
    above = [kinds[step] for step in ("", *lineage(path)[:-1]) if step in kinds]
    failed = [kind for kind in above if kind == "FAILED"]
    others = [kind for kind in above if kind != "FAILED"]
    if path in kinds:
        others.append(kinds[path])
    return others or failed[:1]


class Transfer:
    """What one job was asked to do, what it may remove, and what others have done to its folders.

    Call `take_over` when the job gets the disks, and `hand_back` before anybody else touches them. A difference
    between `hand_back` and the next `take_over` is then the work of the user or of another job.
    """

    def __init__(self, order, source: Disk, destination: Disk):
        self.order = order
        self.source = source
        self.destination = destination
        self.ran_beside_another = False  # then nobody can tell which of the two did what
        self.in_window = set()  # contents whose copies the user removed within the documented window of a hop move
        self._source_layer = source.visible_layer
        self._asked = {path: item for path, item in source.tree().items() if not is_temporary(path)}
        self._source_views = []
        self._destination_views = []
        self._compared_views = []  # of the destination, until a sync showed its comparison
        self._removable = {}  # by content: the path where its replacement must be, or None if it is an extra
        self._changed_after_arrival = set()  # by others, or as an extra that a repeated sync has shown
        self._written_by_others = {path for tree in destination.layers().values() for path in tree}
        self._has_delivered = False
        self._may_be_split = False
        self._left = source.layers(), destination.layers()

    # Following the disks

    def take_over(self):
        sources = self.source.layers()
        destinations = self.destination.layers()
        self._look_at(sources[self.source.visible_layer], destinations[self.destination.visible_layer])
        left_sources, left_destinations = self._left
        source_now = sources[self._source_layer]
        for path in _changed_paths(left_sources[self._source_layer], source_now):
            if path not in source_now or FOLDER in (source_now[path].content, self._asked.get(path, Item("")).content):
                self._asked.pop(path, None)
            if path not in left_sources[self._source_layer]:
                self._written_by_others.add(path)  # what a move has carried off may come back, and is then there
        for path, item in left_sources[self._source_layer].items():
            if path in source_now and source_now[path].mtime != item.mtime and item.content != FOLDER:
                self._written_by_others.add(path)  # another job has carried the copy back, with the copy's time
        if self.source.visible_layer != self._source_layer and not self._has_delivered:
            self._asked = {}  # the job may have been stopped before it ever saw its source
        for layer, tree in destinations.items():
            before = left_destinations.get(layer, {})
            for path in _changed_paths(before, tree):
                self._written_by_others.add(path)
                if before.get(path) in self._versions(path):
                    self._changed_after_arrival.add(path)
                elif path in before and self.order.policy is OnConflict.RENAME:
                    self._changed_after_arrival |= {
                        asked for asked in self._asked if before[path] in self._versions(asked)
                    }
        self._left = sources, destinations

    def hand_back(self):
        destinations = self.destination.layers()
        for layer, tree in destinations.items():
            changed = _changed_paths(self._left[1].get(layer, {}), tree)
            self._has_delivered |= any(path in tree and tree[path].content != FOLDER for path in changed)
        self._left = self.source.layers(), destinations

    def note_upload(self, path, item):
        self._written_by_others.add(path)
        self._look_at(self._source_views[-1], self._destination_views[-1] | {path: item})

    def note_rewrite(self, path, item):
        self._look_at(self._source_views[-1] | {path: item}, self._destination_views[-1])

    def accept_other_folders(self):
        """The user resumes the job regardless of where its folders have gone."""
        self._may_be_split = True
        if self.source.visible_layer != self._source_layer:
            self._asked = {}

    def source_files(self):
        """Yields each (path, item) that the job can have seen at the source."""
        for view in self._source_views:
            yield from view.items()

    def _look_at(self, source, destination):
        self._source_views.append(source)
        self._destination_views.append(destination)
        if self.order.action is not Action.SYNC:
            self._allow_replacing(destination)
            if self.order.route is Route.DIRECT and self.source.has_folders and self.destination.has_folders:
                self._allow_replacing_unverified_copies(destination)
            return
        # A sync sends a source as it is now. It may replace what it has shown, and the copies of earlier versions.
        own_copies = {path: item for path, item in destination.items() if item in self._versions(path)}
        for view in (*self._compared_views, own_copies):
            self._allow_replacing(view)

    def _versions(self, path):
        return [view[path] for view in self._source_views if path in view]

    def _is_filtered(self, path):
        def matches(patterns):
            return any(fnmatch.fnmatchcase(name, pattern) for name in path.split("/") for pattern in patterns)

        return matches(self.order.excludes) or bool(self.order.includes and not matches(self.order.includes))

    # What it may remove

    def _leads_to_destination(self, view, path):
        return any(view.get(step) == Item(self.destination.link_to(step)) for step in lineage(path))

    def _allow_replacing(self, destination):
        for path, existing in destination.items():
            for view in self._source_views:
                incoming = view.get(path)
                if incoming in (None, existing) or self._is_filtered(path) or self._leads_to_destination(view, path):
                    continue
                if self._policy_replaces(path, incoming, existing):
                    self._removable.setdefault(existing.content, None if incoming.content == FOLDER else path)

    def _allow_replacing_unverified_copies(self, destination):
        """A center names a copy before it is verified. If its source changes until then, the job sends it again."""
        for path, existing in destination.items():
            versions = self._versions(path)
            if path not in self._written_by_others and existing in versions and existing != versions[-1]:
                self._removable.setdefault(existing.content, path)

    def _policy_replaces(self, path, incoming, existing):
        is_newer = incoming.mtime > existing.mtime
        return self.order.policy is OnConflict.OVERWRITE or (self.order.policy is OnConflict.NEWER and is_newer)

    def confirm_sync(self):
        """A sync has shown its comparison. It may remove what it can have seen until now, and nothing later."""
        self._compared_views = list(self._destination_views)
        for destination in self._compared_views:
            self._allow_replacing(destination)
            for path, existing in destination.items():
                if self.order.delete_extras and not self._is_filtered(path) and self._was_extra(path):
                    self._removable[existing.content] = None
                    self._changed_after_arrival.add(path)

    def _was_extra(self, path):
        """An empty source confirms nothing."""
        views = [view for view in self._source_views if view and not self._leads_to_destination(view, path)]
        return any(path not in view for view in views)

    def may_have_removed(self, content, disks):
        """`disks` are those that held the content last."""
        if content in self.in_window:
            return True
        if self.destination not in disks or content not in self._removable:
            return False
        path = self._removable[content]
        is_replaced = any(path in tree for tree in self.destination.layers().values())
        return path is None or is_replaced or self.ran_beside_another

    # Invariant 2

    def _look_different(self, incoming, existing):
        """An object store gives a copy its own time. So equal contents can be a conflict for a later job."""
        times_get_lost = not (self.source.has_folders and self.destination.has_folders)
        has_other_time = incoming.content != FOLDER and incoming.mtime != existing.mtime
        return _differ(incoming, existing) or (times_get_lost and has_other_time)

    def _was_in_conflict(self, path):
        for view in self._destination_views:
            for step in lineage(path):
                if step not in view:
                    continue
                for incoming in self._versions(step):
                    replaced = self._policy_replaces(step, incoming, view[step])
                    if self._look_different(incoming, view[step]) and not replaced:
                        return True
        return False

    def _has_arrived(self, path, tree):
        versions = self._versions(path)
        if tree.get(path) in versions or path in self._changed_after_arrival:
            return True
        renamed = self.order.policy is OnConflict.RENAME and self._was_in_conflict(path)
        return renamed and any(item in versions for item in tree.values())

    def _was_skipped(self, path):
        return self.order.policy in (OnConflict.SKIP, OnConflict.NEWER) and self._was_in_conflict(path)

    def _may_be_left_out(self, path):
        makes_empty_folders = self.destination.has_folders and not self.order.includes
        may_be_empty = not makes_empty_folders and Item(FOLDER) in self._versions(path)
        return may_be_empty or self._is_filtered(path) or self._was_skipped(path)

    def _missing(self, paths):
        """The files must lie together: on the disk, or else all in its mount point."""
        trees = self.destination.layers().values()
        by_layer = [{path for path in paths if not self._has_arrived(path, tree)} for tree in trees]
        return sorted(set.intersection(*by_layer) if self._may_be_split else min(by_layer, key=len))

    def check_done(self):
        if not self.ran_beside_another:
            missing = self._missing([path for path in self._asked if not self._may_be_left_out(path)])
            require(not missing, f"Invariant 2: the job is done, but {missing} did not arrive.")

    # Invariant 3

    def check_outcomes(self, outcomes, counts, *, is_done):
        prefix = os.fsencode(self.source.run)
        listed = [(os.fsdecode(path.removeprefix(prefix).removeprefix(b"/")), kind) for path, kind, _ in outcomes]
        kinds = dict(listed)
        require(len(kinds) == len(listed), f"Invariant 3: a path has two outcomes in {listed}.")
        added_up = {kind: list(kinds.values()).count(kind) for kind in counts}
        require(added_up == counts, f"Invariant 3: the summary says {counts}, but the outcomes are {listed}.")
        require(is_done != bool(counts["FAILED"]), f"Invariant 3: the state does not fit the outcomes {listed}.")
        if self.ran_beside_another:
            return
        for path, item in self._asked.items():
            if item.content != FOLDER:
                found = _outcomes_that_cover(path, kinds)
                require(len(found) == 1, f"Invariant 3: {path} has {len(found)} outcomes in {listed}.")
        for path, kind in kinds.items():
            if path and not is_temporary(path):
                self._check_outcome(path, kind)

    def _check_outcome(self, path, kind):
        complaint = f"Invariant 3: {path} is reported as {kind}, but"
        if kind != "FAILED":  # an extra that cannot be deleted fails too
            require(self._versions(path), f"{complaint} the source never had it.")
        if kind in ("COPIED", "ALREADY_THERE"):
            require(not self._missing([path]), f"{complaint} it did not arrive.")
        if kind == "ALREADY_THERE" and self.order.policy is not OnConflict.RENAME:
            require(path in self._written_by_others, f"{complaint} this job copied it.")
        if kind == "LEFT_OUT":
            has_gone = path not in self._asked or any(path not in view for view in self._source_views[1:])
            has_reason = has_gone or self._may_be_left_out(path)
            require(has_reason, f"{complaint} no rule leaves it out, and nobody has removed it.")


class Migration(Transfer):
    """All runs of one plan. It replaces only what it has delivered, and its proof is about the source as it is now."""

    def _look_at(self, source, destination):
        super()._look_at(source, destination)
        for path, existing in destination.items():
            if existing in self._versions(path):
                self._removable[existing.content] = path

    def _policy_replaces(self, path, incoming, existing):
        return False

    def confirm_sync(self):
        """A migration's syncs delete nothing."""

    def begin_anew(self):
        """A proof that begins now must notice every copy that has been deleted or changed."""
        self._changed_after_arrival.clear()

    def check_safe(self):
        wanted = self.source.tree()
        if self._has_delivered and self._source_layer == 0:
            wanted = self.source.layers()[0] | wanted
        copies = self.destination.tree()
        missing = [
            path
            for path, item in wanted.items()
            if copies.get(path) != item and path not in self._changed_after_arrival and not is_temporary(path)
        ]
        require(not missing, f"Invariant 2: it is safe to leave, but {missing} did not arrive.")
