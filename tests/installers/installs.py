"""HPC Ferry as users get it: frozen, from the wheel, and from a git URL. Nothing here uses the network."""

import importlib.metadata
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import filelock
from packaging.requirements import Requirement

from installers.packager.product import ROOT


def run(*line, **options):
    line = [str(word) for word in line]
    result = subprocess.run(line, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{line}\n{result.stdout}{result.stderr}"
    return result.stdout


def once(folder, make):
    """Calls `make` to fill `folder`, in the first test worker that asks. If that fails, all workers fail."""
    outcome = folder.with_name(f"{folder.name}.outcome")
    with filelock.FileLock(folder.with_name(f"{folder.name}.lock")):
        if not outcome.exists():
            outcome.write_text("it failed in an earlier test")
            folder.mkdir()
            make(folder)
            outcome.write_text("made")
    assert outcome.read_text() == "made"
    return folder


def freeze(folder):
    variables = os.environ | {"HPCFERRY_HOMEPAGE": "https://example.org/hpcferry"}
    run(sys.executable, "-m", "installers.packager", "--quick", "--into", folder, cwd=ROOT, env=variables)
    (folder / "a földer").mkdir()
    run("tar", "-xf", *folder.glob("*.tar"), "-C", folder / "a földer")
    run("dpkg-deb", "--extract", *folder.glob("*.deb"), folder / "root")


def from_wheel(folder):
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder, cwd=ROOT)
    _install(folder, *folder.glob("*.whl"), extra_packages=[])


def from_git(folder):
    """The repository holds the checkout as it is now, committed or not."""
    repository = folder / "hpcferry.git"
    run("git", "init", "--bare", repository)
    git = ["git", "--git-dir", repository, "--work-tree", ROOT, "-c", "user.name=test", "-c", "user.email=test@test"]
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "-c", "commit.gpgsign=false", "commit", "--no-verify", "--message", "All of it", cwd=ROOT)
    _install(folder, f"git+{repository.as_uri()}", extra_packages=["hatchling"])


def _install(folder, source, extra_packages):
    """Installs HPC Ferry into a new virtual environment.

    The environment gets links to the packages that HPC Ferry declares, and to no others. pip checks that these are
    enough.
    """
    venv = folder / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": venv}))
    for package in _with_dependencies([*importlib.metadata.requires("hpcferry"), *extra_packages]):
        for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (packages / name).exists():
                (packages / name).symlink_to(package.locate_file(name))
    pip = [sys.executable, "-m", "pip", "--isolated", "--python", venv / "bin/python", "--disable-pip-version-check"]
    run(*pip, "install", "--no-index", "--no-cache-dir", "--no-build-isolation", source, cwd=folder)
    (folder / "hpcferry").symlink_to(venv / "bin/hpcferry")  # as pipx does, and without the askpass program


def _with_dependencies(requirements):
    found = {}
    wanted = list(requirements)
    while wanted:
        requirement = Requirement(wanted.pop())
        if requirement.name not in found and (not requirement.marker or requirement.marker.evaluate({"extra": ""})):
            found[requirement.name] = importlib.metadata.distribution(requirement.name)
            wanted += found[requirement.name].requires or []
    return found.values()
