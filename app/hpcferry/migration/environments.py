"""Reading which packages a conda or Python environment has. It only lists and reads files, and runs nothing."""

import re

from hpcferry.browse.explore import excerpt
from hpcferry.endpoints.base import Endpoint
from hpcferry.model.errors import NotFound
from hpcferry.model.files import paths
from hpcferry.model.files.entries import Kind
from hpcferry.model.migration.packages import Packages, Tool
from hpcferry.system.tasks import in_batches

_HEAD_BYTES = 16 << 10  # conda names the channel before the list of files, which can take megabytes
_READS_AT_ONCE = 16


async def read_packages(endpoint: Endpoint, environment: bytes) -> Packages:
    """Raises `FileError` if a record cannot be read, because the list would then be incomplete."""
    names = await _names(endpoint, environment)
    packages = Packages(Tool.CONDA if b"conda-meta" in names else Tool.PIP)
    if packages.tool is Tool.CONDA:
        await _read_conda_records(endpoint, paths.join(environment, b"conda-meta"), packages)
    else:
        settings = await _head(endpoint, paths.join(environment, b"pyvenv.cfg"))
        if version := re.search(rb"^version(?:_info)? *= *(\d+\.\d+)", settings, re.MULTILINE):
            packages.python = version[1].decode()
        packages.uses_system_packages = bool(re.search(rb"include-system-site-packages *= *true", settings))
    for folder in await _site_packages(endpoint, environment, names):
        await _read_python_records(endpoint, folder, packages)
    return packages


async def _names(endpoint: Endpoint, folder: bytes) -> list[bytes]:
    return [entry.name for entry in await endpoint.list_completely(folder)]


async def _head(endpoint: Endpoint, file: bytes) -> bytes:
    """Returns the beginning of a file, or nothing if there is no such file."""
    try:
        return (await excerpt(endpoint, file, 0, _HEAD_BYTES)).data
    except NotFound:
        return b""


async def _read_conda_records(endpoint: Endpoint, folder: bytes, packages: Packages) -> None:
    async def read(record: bytes) -> None:
        channel = re.search(rb'"channel":\s*"([^"]*)"', await _head(endpoint, paths.join(folder, record)))
        packages.add_conda(record, channel[1].decode("latin-1") if channel else "")

    await in_batches(read, [name for name in await _names(endpoint, folder) if name.endswith(b".json")], _READS_AT_ONCE)


async def _site_packages(endpoint: Endpoint, environment: bytes, names: list[bytes]) -> set[bytes]:
    """Returns the real path of each folder of Python packages. lib64 is often a link to lib."""
    found = set()
    for library in (paths.join(environment, name) for name in (b"lib", b"lib64") if name in names):
        for entry in await endpoint.list_completely(library):
            if entry.kind is Kind.FOLDER and re.fullmatch(rb"(python|pypy)[\d.]+t?", entry.name):
                folder = paths.join(paths.join(library, entry.name), b"site-packages")
                if await endpoint.find(folder):
                    found.add(await endpoint.resolve(folder))
    return found


async def _read_python_records(endpoint: Endpoint, folder: bytes, packages: Packages) -> None:
    async def read(record: bytes) -> None:
        path = paths.join(folder, record)
        is_wheel = record.endswith(b".dist-info")
        if packages.tool is Tool.CONDA:
            installer = (await _head(endpoint, paths.join(path, b"INSTALLER"))).strip() if is_wheel else b""
            if installer == b"conda" or packages.has_from_conda(record):
                return
            if not installer:
                packages.add_by_hand(record, "it is not known whether a conda package includes it")
                return
        # The package of the same name on PyPI may be somebody else's, so such a package is never installed by name.
        if record.endswith(b".egg-link") or (is_wheel and await endpoint.find(paths.join(path, b"direct_url.json"))):
            packages.add_by_hand(record, "it was installed from a folder, a file or a repository")
        else:
            packages.add_pip(record)

    endings = b".dist-info", b".egg-info", b".egg-link", b".egg"
    await in_batches(read, [name for name in await _names(endpoint, folder) if name.endswith(endings)], _READS_AT_ONCE)
