"""Chooses the icon of a file by the ending of its name."""

from PySide6.QtGui import QIcon

from hpcferry.gui import look
from hpcferry.gui.look import Hue

_TYPES: dict[tuple[str, look.Color], bytes] = {
    ("cube-outline", Hue.TEAL): b"nc nc4 cdf h5 hdf hdf5 he5 grib grib2 grb grb2 fits npy npz mat root vtk vtu dcd xtc",
    ("table", Hue.GREEN): b"csv tsv parquet feather xls xlsx ods",
    ("image-outline", Hue.PINK): b"png jpg jpeg gif svg tif tiff webp bmp eps",
    ("movie-outline", Hue.PINK): b"mp4 mov avi mkv webm",
    ("package-variant-closed", Hue.ORANGE): b"tar gz tgz bz2 xz zst zip 7z sif",
    ("language-python", Hue.OLIVE): b"py ipynb",
    ("code-braces", Hue.VIOLET): b"c h cpp hpp cc cu f f90 f95 jl r m rs go java",
    ("console", look.ink): b"sh bash csh zsh sbatch slurm job run",
    ("cog-outline", look.muted): b"json yaml yml toml ini cfg conf nml xml",
    ("file-document-outline", look.muted): b"txt md rst log out err tex bib",
    ("file-document-outline", Hue.BLUE): b"pdf doc docx odt ppt pptx odp html",
}
_BY_ENDING = {ending: icon for icon, endings in _TYPES.items() for ending in endings.split()}


def file_icon(name: bytes) -> QIcon:
    _, dot, ending = name.rpartition(b".")
    return look.icon(*_BY_ENDING.get(dot and ending.lower(), ("file-outline", look.muted)))
