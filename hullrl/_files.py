"""Writing a file so that a crash or a full disk leaves the old one whole."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from hullrl.errors import InputError

PathLike = str | os.PathLike[str]

_ACL_ATTRIBUTE = "system.posix_acl_access"


def as_path(path: PathLike) -> Path:
    """Return a user's path, with `~` expanded."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the path of a file, not a {type(path).__name__}")
    return Path(path).expanduser()


def existing_file(path: PathLike) -> Path:
    """Return a user's path, or say that there is no such file."""
    if not (found := as_path(path)).is_file():
        raise InputError(f"there is no file {str(path)!r}")
    return found


def writable_file(path: PathLike) -> Path:
    """Return the file that writing to `path` would replace, or say why it cannot be written."""
    target = as_path(path).resolve()  # Through a link, as an ordinary write goes.
    if not target.parent.is_dir():
        raise InputError(f"cannot write {str(path)!r}: no directory {str(target.parent)!r} exists")
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {str(path)!r}: it is a directory or a device")
    if not all(os.access(place, os.W_OK) for place in (target, target.parent) if place.exists()):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    return target


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` once the block ends without an error."""
    target = writable_file(path)
    temporary_path = target.with_name(f".hullrl-{secrets.token_hex(6)}.tmp")
    is_replacement = target.exists()
    # A descriptor opened while the mode is wider would keep its access after a later `chmod`.
    initial_mode = 0o600 if is_replacement else 0o666

    def open_descriptor(name: str, flags: int) -> int:
        return os.open(name, flags, initial_mode)

    try:
        with open(temporary_path, "xb", opener=open_descriptor) as file:
            if is_replacement:
                _copy_permissions(target, file.fileno())
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def _copy_permissions(source: Path, descriptor: int) -> None:
    """Give `descriptor` the owner, group, ACL and mode of `source`, or else narrower access."""
    status = source.stat()
    mode = stat.S_IMODE(status.st_mode)
    if hasattr(os, "fchown"):
        with suppress(OSError):  # Requires membership of the group.
            os.fchown(descriptor, -1, status.st_gid)
        with suppress(OSError):  # Requires privileges.
            os.fchown(descriptor, status.st_uid, -1)
    acl = _read_acl(source)
    if _read_acl(descriptor) is not None:  # Inherited from the directory.
        os.removexattr(descriptor, _ACL_ATTRIBUTE)
    if os.fstat(descriptor).st_gid != status.st_gid:
        # Users move between the group and other classes, so both get only what both had.
        shared_bits = 0 if acl else mode & (mode >> 3) & stat.S_IRWXO
        mode = (mode & stat.S_IRWXU) | (shared_bits << 3) | shared_bits
    elif acl:
        os.setxattr(descriptor, _ACL_ATTRIBUTE, acl)
    with suppress(PermissionError):  # File systems such as FAT have one fixed mode.
        os.fchmod(descriptor, mode)


def _read_acl(file: Path | int) -> bytes | None:
    """Return the POSIX access control list of a path or descriptor, if it has one."""
    if hasattr(os, "getxattr"):
        with suppress(OSError):
            return os.getxattr(file, _ACL_ATTRIBUTE)
    return None
