"""ZIP files, read in place: nothing is unpacked, so no member's path can reach the disk."""

import io
import zipfile
import zlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from metamod_core.data.images import ImageFile
from metamod_core.errors import InputError

MEGABYTE = 1_000_000


@dataclass(frozen=True)
class ZipLimits:
    files: int = 200_000
    file_megabytes: int = 500
    unpacked_megabytes: int = 50_000


def list_members(path: Path, limits: ZipLimits) -> list[tuple[PurePosixPath, ImageFile]]:
    archive = _open(path)
    members = [member for member in archive.infolist() if not member.is_dir()]
    sizes = [member.file_size / MEGABYTE for member in members]
    for found, limit, unit in [
        (len(members), limits.files, "files"),
        (max(sizes, default=0), limits.file_megabytes, "MB in one file"),
        (sum(sizes), limits.unpacked_megabytes, "MB unpacked"),
    ]:
        if found > limit:
            raise InputError(f"{path.name} holds {found:,.0f} {unit}; the limit is {limit:,}.")
    if any(member.flag_bits & 1 for member in members):
        raise InputError(f"{path.name} has a password. Make a ZIP without one.")
    # Windows PowerShell writes backslashes.
    paths = [PurePosixPath(member.filename.replace("\\", "/").lstrip("/")) for member in members]
    return [
        (inner, ImageFile(str(inner), partial(_read, archive, member)))
        for inner, member in zip(paths, members, strict=True)
    ]


def _open(path: Path) -> zipfile.ZipFile:
    try:
        try:
            return zipfile.ZipFile(path, metadata_encoding="utf-8")  # macOS writes UTF-8 and doesn't flag it
        except UnicodeDecodeError:
            return zipfile.ZipFile(path)
    except (zipfile.BadZipFile, UnicodeDecodeError, NotImplementedError) as error:
        raise InputError(f"{path.name} is not a ZIP file, or it is cut off. Make it again.") from error


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    try:
        return io.BytesIO(archive.read(member))
    except (zipfile.BadZipFile, zlib.error) as error:
        raise OSError(f"the ZIP is damaged ({error})") from error
