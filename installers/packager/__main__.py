"""Freezes HPC Ferry, and packs it for this system."""

import sys
import tempfile
from pathlib import Path

import click

from installers.packager import linux, macos, product, windows
from installers.packager.tools import BuildFailed, run


@click.command()
@click.option(
    "--into",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default=product.ROOT / "dist",
    help="The folder for the packages, in place of dist.",
)
@click.option("--quick", is_flag=True, help="Compress little or not at all, for trying a build.")
def build(into: Path, quick: bool) -> None:
    """Build the packages for this system."""
    pack = {"win32": windows.pack, "darwin": macos.pack}.get(sys.platform, linux.pack)
    into.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="hpcferry-build-") as work:
        frozen = Path(work, "frozen")
        spec = product.INSTALLERS / "hpcferry.spec"
        try:
            click.echo("Freezing", err=True)
            run(sys.executable, "-m", "PyInstaller", "--log-level=WARN", "--distpath", frozen, "--workpath", work, spec)
            click.echo("Packing", err=True)
            packages = pack(frozen, into, quick=quick)
        except BuildFailed as error:
            raise click.ClickException(str(error)) from None
    for package in packages:
        click.echo(f"{package} ({package.stat().st_size / 1e6:.0f} MB)")


build(prog_name="installers/build")
