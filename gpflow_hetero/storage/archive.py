"""The file itself: a ZIP archive of a JSON description and the bytes of the arrays."""

import contextlib
import errno
import json
import os
import secrets
import shutil
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from . import limits, versions
from .errors import Refusal, corrupt, foreign
from .versions import Buffer, Description

DESCRIPTION, ARRAYS = "gpflow_hetero.json", "arrays.bin"

_START, _NAME_OFFSET = b"PK\x03\x04", 30
# ZIP's closing records, down to the number of members and the size of their directory.
_END, _END_64 = struct.Struct("<4s6xHI6x"), struct.Struct("<4s28xQQ8x4s16x")
_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OverflowError, ValueError)


def as_text(description: Description) -> bytes:
    return json.dumps(description, separators=(",", ":"), allow_nan=False).encode()


def write(path: str, text: bytes, arrays: Buffer) -> None:
    # A bare ZipInfo has a fixed date, so the same object always gives the same bytes.
    with _replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(DESCRIPTION), text, zipfile.ZIP_DEFLATED)
        archive.writestr(zipfile.ZipInfo(ARRAYS), arrays, zipfile.ZIP_STORED)


def read(path: str) -> tuple[Description, Buffer]:
    with open(path, "rb") as file:
        size = _check_ends(file)
        try:
            with zipfile.ZipFile(file) as archive:
                if DESCRIPTION not in archive.namelist():
                    raise corrupt(f"its directory does not list {DESCRIPTION}.")
                text = _member(archive, DESCRIPTION, limits.DESCRIPTION_BYTES, size)
                limits.check_text(text)
                description = json.loads(text.decode())
                # A later version may have other members, so the version comes first.
                versions.check(description)
                if archive.namelist() != [DESCRIPTION, ARRAYS]:
                    raise corrupt(f"its members are not just {DESCRIPTION} and {ARRAYS}.")
                return description, _member(archive, ARRAYS, limits.ARRAY_BYTES, size)
        except (*_DAMAGE, RuntimeError) as error:
            raise corrupt(f"it cannot be unpacked ({error}). Get another copy.") from error


def _check_ends(file: BinaryIO) -> int:
    """Tell foreign files from cut ones, bound what `zipfile` will parse, and return the size."""
    head = file.read(_NAME_OFFSET + len(DESCRIPTION))
    ours = _START.startswith(head[:4]) and DESCRIPTION.encode().startswith(head[_NAME_OFFSET:])
    if not ours:
        raise foreign(f"it is not a ZIP archive that starts with {DESCRIPTION}.")
    size, length = file.seek(0, os.SEEK_END), _END_64.size + _END.size
    file.seek(max(0, size - length))
    tail = file.read().rjust(length)
    mark, members, directory = _END.unpack(tail[_END_64.size :])
    if mark != b"PK\x05\x06":
        if b"PK\x05\x06" in tail[: -_END.size + 3]:
            raise corrupt("there are stray bytes after its end. Get another copy.")
        raise Refusal("is cut short", f"it stops after {size:,} bytes. Get another copy.")
    _, members_64, directory_64, locator = _END_64.unpack(tail[: _END_64.size])
    if locator == b"PK\x06\x07":
        members, directory = members_64, directory_64
    limits.require(members, limits.MEMBERS, "members")
    limits.require(directory, limits.DIRECTORY_BYTES, "bytes of directory")
    return size


def _member(archive: zipfile.ZipFile, name: str, limit: int, file_size: int) -> bytes:
    info = archive.getinfo(name)
    limits.require(info.file_size, limit, f"bytes in {name}")
    # Arrays are never compressed, so they take no more memory than the file takes disk.
    methods = [zipfile.ZIP_STORED] + [zipfile.ZIP_DEFLATED] * (name == DESCRIPTION)
    if info.compress_type not in methods:
        raise corrupt(f"{name} is compressed in a way that the format does not allow.")
    if not 0 <= info.header_offset <= file_size - info.compress_size:
        raise corrupt(f"{name} lies outside the file.")
    with archive.open(info) as member:
        # Asking for the declared size stops a member that unpacks to more than it admits.
        content = member.read(info.file_size)
    if len(content) != info.file_size or zlib.crc32(content) != info.CRC:
        raise corrupt(f"{name} does not have the size and checksum that it declares.")
    return content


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
