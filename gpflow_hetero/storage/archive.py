"""The file itself: a ZIP archive of a JSON description and the bytes of the arrays."""

import contextlib
import errno
import io
import json
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from . import limits, versions
from .errors import Refusal, corrupt, foreign
from .versions import Buffer, Description

DESCRIPTION, ARRAYS = "gpflow_hetero.json", "arrays.bin"

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError, ValueError)


class _File(io.BufferedReader):
    """Bounds the directory that `zipfile` parses, which it fetches in one read as it opens."""

    is_opening = False

    def read(self, size: int | None = -1) -> bytes:
        if self.is_opening:
            limits.require(size or 0, limits.DIRECTORY_BYTES, "bytes of directory")
        return super().read(size)


def as_text(description: Description) -> bytes:
    return json.dumps(description, separators=(",", ":"), allow_nan=False).encode()


def write(path: str, text: bytes, arrays: Buffer) -> None:
    # A bare ZipInfo has a fixed date, so the same object always gives the same bytes.
    with _replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(DESCRIPTION), text, zipfile.ZIP_DEFLATED)
        archive.writestr(zipfile.ZipInfo(ARRAYS), arrays, zipfile.ZIP_STORED)


def read(path: str) -> tuple[Description, Buffer]:
    with _File(io.FileIO(path)) as file:
        size = os.path.getsize(path)
        try:
            with _open(file, size) as archive:
                names = archive.namelist()
                if DESCRIPTION not in names:
                    raise foreign(f"it is a ZIP archive without {DESCRIPTION}.")
                limits.require(len(names), limits.MEMBERS, "members")
                text = _member(archive, DESCRIPTION, limits.DESCRIPTION_BYTES, size)
                limits.check_text(text)
                description = json.loads(text.decode())
                # A later version may have other members, so the version comes first.
                versions.check(description)
                if names != [DESCRIPTION, ARRAYS]:
                    raise corrupt(f"its members are not just {DESCRIPTION} and {ARRAYS}.")
                return description, _member(archive, ARRAYS, limits.ARRAY_BYTES, size)
        except _DAMAGE as error:
            raise corrupt(f"it cannot be unpacked ({error}). Get another copy.") from error


def _open(file: _File, size: int) -> zipfile.ZipFile:
    if not b"PK".startswith(file.read(2)):
        raise foreign("it is not a ZIP archive.")
    if not zipfile.is_zipfile(file):
        raise Refusal("is cut short", f"it stops after {size:,} bytes. Get another copy.")
    file.is_opening = True
    archive = zipfile.ZipFile(file)
    file.is_opening = False
    return archive


def _member(archive: zipfile.ZipFile, name: str, limit: int, file_size: int) -> bytes:
    info = archive.getinfo(name)
    limits.require(info.file_size, limit, f"bytes in {name}")
    # Arrays are never compressed, so they take no more memory than the file takes disk.
    deflated_text = name == DESCRIPTION and info.compress_type == zipfile.ZIP_DEFLATED
    if info.compress_type != zipfile.ZIP_STORED and not deflated_text:
        raise corrupt(f"{name} is compressed in a way that the format does not allow.")
    if not 0 <= info.header_offset <= file_size - info.compress_size:
        raise corrupt(f"{name} lies outside the file.")
    with archive.open(info) as member:
        # Asking for the declared size stops a member that unpacks to more than it admits.
        return member.read(info.file_size)


@contextlib.contextmanager
def _replacing(path: str) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once it is complete."""
    target = os.path.realpath(path)
    if os.path.isdir(target):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    if os.path.exists(target) and not os.path.isfile(target):
        raise ValueError(f"Cannot save to {path!r}, which exists and is not an ordinary file.")
    # Not `tempfile`, whose files only their owner can read.
    draft = os.path.join(os.path.dirname(target), f".{secrets.token_hex(8)}.part")
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(OSError):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.filename == draft:
            raise OSError(error.errno, error.strerror, path) from None
        raise
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)
