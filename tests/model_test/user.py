"""What a user does to a disk, while no job is busy there."""

from tests.model_test.choices import PATHS, Deed, Shape
from tests.model_test.disks import FOLDER, is_temporary


class User:
    def __init__(self, disks, contents):
        self._disks = disks
        self._contents = contents

    def write(self, disk, path, shape, *, recent):
        """Returns the new item, or None if this path cannot be written."""
        is_link = shape in (Shape.LINK, Shape.LINK_TO_THE_OTHER_DISK)
        if not disk.can_write(path) or (is_link and not disk.has_folders):
            return None
        if shape is Shape.LINK:
            data = self._contents.new_link_target()
        elif shape is Shape.LINK_TO_THE_OTHER_DISK:
            other = next(candidate for candidate in self._disks if candidate is not disk)
            data = str(other.run / path)
        else:
            data = self._contents.new_bytes(shape.value)
        return disk.write(path, data, recent=recent)

    def change(self, disk, change):
        """Returns what was done, in words, or None if the disk has nothing to do it to."""
        if change.deed is Deed.MOUNT:
            return self._mount_or_unmount(disk, change) if disk.can_go else None
        if change.deed is Deed.ADD:
            return self._write_and_tell(disk, _pick(PATHS, change), change)
        if change.deed is Deed.DELETE_ALL:
            return self._delete(disk, "") if disk.holds("") and not disk.is_away else None
        wants_folder = change.deed is Deed.DELETE_FOLDER
        tree = {path: item for path, item in disk.tree().items() if not is_temporary(path)}
        paths = [path for path, item in tree.items() if (item.content == FOLDER) == wants_folder]
        if not paths:
            return None
        path = _pick(paths, change)
        if change.deed is Deed.EDIT:
            return self._write_and_tell(disk, path, change)
        if change.deed is Deed.EDIT_KEEPING_SIZE:
            size = 0 if disk.is_link(path) else tree[path].size
            item = disk.write(path, self._contents.new_bytes(size, exact=True), recent=True)
            return f"The user rewrites {disk.name}/{path} as {item.content}, of the same size."
        return self._delete(disk, path)

    def _write_and_tell(self, disk, path, change):
        item = self.write(disk, path, change.shape, recent=True)
        return item and f"The user writes {item.content} to {disk.name}/{path}."

    def _delete(self, disk, path):
        disk.delete(path)
        return f"The user deletes {disk.name}/{path}."

    def _mount_or_unmount(self, disk, change):
        if disk.is_away:
            disk.mount()
            return f"The disk {disk.name} comes back."
        mount_point = disk.unmount(at_run=change.pick % 2 == 0)
        return f"The disk {disk.name} goes, and leaves the empty mount point “{mount_point.name}”."


def _pick(paths, change):
    return paths[change.pick % len(paths)]
