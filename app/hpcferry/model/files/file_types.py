"""Tells from a file's name and first bytes what it is, and whether the system may be asked to open it."""

_HDF5 = b"\x89HDF"
_BY_START = {
    b"CDF\x01": "NetCDF",
    b"CDF\x02": "NetCDF",
    b"CDF\x05": "NetCDF",
    _HDF5: "HDF5",
    b"GRIB": "GRIB",
    b"SIMPLE  =": "FITS",
    b"\x93NUMPY": "NumPy",
    b"%PDF": "PDF",
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "Zstandard",
}
_NETCDF_ENDINGS = frozenset((b"nc", b"nc4", b"cdf"))
# A double click gives these to the system's program, because the preview cannot show them.
_DOCUMENT_ENDINGS = _NETCDF_ENDINGS.union(
    b"h5 hdf hdf5 he5 grb grb2 grib grib2 fits tif tiff pdf".split(),
    b"docx xlsx pptx odt ods odp mp4 mov avi mkv webm".split(),
)
# Some system runs each of these, or follows it to another file, when it is asked to open it.
_PROGRAM_ENDINGS = frozenset().union(
    b"exe com scr pif cpl msi msp msc msix appx appinstaller application appref-ms gadget hta chm reg inf".split(),
    b"bat cmd ps1 vb vbs vbe js jse ws wsf wsh lnk url scf library-ms settingcontent-ms diagcab xll".split(),
    b"app command tool terminal workflow scpt pkg mpkg fileloc inetloc webloc".split(),
    b"desktop appimage run jar jnlp sh bash csh ksh zsh py pyw pyz pyc pl rb".split(),
)
_PROGRAM_STARTS = (b"#!", b"\x7fELF", b"MZ\x90", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"[Desktop Entry]")


def _ending(name: bytes) -> bytes:
    _, dot, ending = name.lower().rstrip(b". ").rpartition(b".")  # Windows ignores dots and spaces at the end
    return ending if dot else b""


def is_document(name: bytes) -> bool:
    return _ending(name) in _DOCUMENT_ENDINGS


def is_program(name: bytes, start: bytes) -> bool:
    return _ending(name) in _PROGRAM_ENDINGS or start.startswith(_PROGRAM_STARTS)


def format_of(name: bytes, start: bytes) -> str:
    """Returns the name of the file's format, or empty text if the format is not known."""
    if start.startswith(_HDF5) and _ending(name) in _NETCDF_ENDINGS:
        return "NetCDF-4"
    return next((title for sign, title in _BY_START.items() if start.startswith(sign)), "")
