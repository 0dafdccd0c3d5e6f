"""Which reader a file goes to: by its first bytes where they tell, and else by its name."""

import zipfile
import zlib
from pathlib import Path

from noisydyn.core.errors import InputError
from noisydyn.core.recording import Recording
from noisydyn.core.tables.clock import Timing
from noisydyn.io import devices, edf, matrices, sheets, text
from noisydyn.io.limits import companion, reading

# A recording of several files opens from any of them.
_HEADERS = {".eeg": ".vhdr", ".vmrk": ".vhdr", ".fdt": ".set", ".dat": ".hea", ".atr": ".hea"}
_BY_SUFFIX = {
    ".vhdr": devices.read_brainvision,
    ".ahdr": devices.read_brainvision,
    ".set": devices.read_eeglab,
    ".fif": devices.read_fif,
    ".hea": devices.read_wfdb,
    ".edf": edf.read_edf,
    ".bdf": edf.read_edf,
}
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_PICKLES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


def open_file(path: Path, timing: Timing, sheet: str | int | None) -> Recording:
    """All channels of one file."""
    try:
        if not path.is_file():
            what = "is a folder" if path.is_dir() else "was not found"
            raise InputError(f"{path} {what}. Give the path of a recording's file.")
        return _dispatch(_header_of(path), timing, sheet)
    except OverflowError as error:
        raise InputError("A number in the file has over 300 digits. Correct it.") from error
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or "it is damaged"
        raise InputError(f"Can't read {path}: {cause}. Check the file and its rights.") from error


def _header_of(path: Path) -> Path:
    suffix = path.suffix.lower()
    header = path.with_suffix(_HEADERS[suffix]) if suffix in _HEADERS else path
    if suffix in (".vmrk", ".fdt", ".atr"):
        return companion(header)
    return header if header.is_file() else path


def _dispatch(path: Path, timing: Timing, sheet: str | int | None) -> Recording:
    with path.open("rb") as file:
        head = file.read(256)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if not head:
        raise InputError("The file is empty. Export the recording again.")
    if head.startswith(_PICKLES) or suffix in (".pkl", ".pickle"):
        raise InputError("A pickle is never loaded, since it can run code. Save as .npy or CSV.")
    if head.startswith(b"PK\x03\x04"):
        return _archive(path, timing, sheet)
    if head.startswith(_OLD_EXCEL):
        return sheets.read_workbook(path, timing, sheet)
    if suffix == ".mat" or (
        head.startswith(b"MATLAB ") and b"MAT-file" in head and suffix != ".set"
    ):
        return matrices.read_mat(path, timing, sheet)
    if sheet is not None:
        raise InputError("Only spreadsheets, MAT and npz files have sheets. Leave out sheet.")
    if head.startswith(b"\x93NUMPY") or suffix == ".npy":
        return matrices.read_npy(path, timing)
    if head[8:12] == b"WAVE" or suffix == ".wav":
        return devices.read_wav(path)
    if edf.is_edf(head):
        return edf.read_edf(path)
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix](path)
    if (
        suffix in (".eeg", ".dat")
        and b"\0" in head
        and not head.startswith((b"\xff\xfe", b"\xfe\xff"))
    ):
        companion(path.with_suffix(_HEADERS[suffix]))
    return text.read_text(path, timing)


def _archive(path: Path, timing: Timing, sheet: str | int | None) -> Recording:
    with reading("a spreadsheet or NumPy archive"), zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    if all(name.endswith(".npy") for name in names):
        return matrices.read_npz(path, timing, sheet)
    if {"[Content_Types].xml", "content.xml"} & set(names):
        return sheets.read_workbook(path, timing, sheet)
    raise InputError("The file is a zip archive. Unpack it, and open the recording inside.")
