"""A copy-on-write view of the file system, kept in a scratch folder.

The folder mirrors those that the script writes in. An entry that is still the user's is a
placeholder there: a link to its own absolute path. So listing, removing and renaming need no
bookkeeping, and native code that uses relative paths sees the same files.
"""

from __future__ import annotations

import contextlib
import errno

# The functions of `os` get redirected, and those of `posix` do not.
import posix
import stat
from _io import FileIO
from collections.abc import Sequence
from posixpath import dirname, join

MOST_LINKS = 40


def _link_target(path: str) -> str | None:
    try:
        return posix.readlink(path)
    except OSError:
        return None


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


class Shadow:
    """Paths within the folders `passed` stand for themselves."""

    def __init__(self, root: str, passed: Sequence[str]) -> None:
        self._root, self._passed = root, passed
        self._mirror("/")

    def seen_as(self, path: str) -> str:
        """The script's name for an absolute path."""
        return (path[len(self._root) :] or "/") if _is_within(path, self._root) else path

    def to_read(self, path: str, follow: bool = True) -> str:
        """Where the entry is: in the scratch folder, or still with the user."""
        seen, is_users = self._resolve(path, follow)
        return seen if is_users else self._root + seen

    def to_replace(self, path: str, follow: bool = False) -> str:
        """The entry's place in the scratch folder, where it can be made or removed."""
        seen, _ = self._resolve(path, follow)
        if self._is_passed(seen):
            return seen
        self._own_folders(dirname(seen))
        return self._root + seen

    def to_write(self, path: str, keep: bool = True, follow: bool = True) -> str:
        """As `to_replace`, but no placeholder. Unless `keep`, a file's contents are not copied."""
        own = self.to_replace(path, follow)
        seen = self.seen_as(own)
        if _link_target(own) != seen:
            return own
        mode = posix.lstat(seen).st_mode
        if stat.S_ISDIR(mode):
            self._own_folders(seen)
        elif stat.S_ISLNK(mode):
            posix.unlink(own)
            posix.symlink(posix.readlink(seen), own)
        elif stat.S_ISREG(mode):
            posix.unlink(own)
            with FileIO(own, "w") as copy, FileIO(seen if keep else "/dev/null") as original:
                while block := original.read(1 << 20):
                    copy.write(block)
            posix.chmod(own, stat.S_IMODE(mode))
        return own

    def to_move(self, path: str) -> str:
        """As `to_write`, for all within it too: a placeholder is one only in its place."""
        own = self.to_write(path, follow=False)
        if own != self.seen_as(own) and stat.S_ISDIR(posix.lstat(own).st_mode):
            for name in posix.listdir(own):
                self.to_move(join(own, name))
        return own

    def _is_passed(self, path: str) -> bool:
        return any(_is_within(path, folder) for folder in self._passed)

    def _resolve(self, path: str, follow: bool) -> tuple[str, bool]:
        """The absolute path without links, and whether the entry is the user's."""
        whole = path if path.startswith("/") else join(self.seen_as(posix.getcwd()), path)
        ahead, links = self.seen_as(whole).split("/")[::-1], 0
        walked = [("/", False)]
        while ahead:
            name, (folder, is_users) = ahead.pop(), walked[-1]
            if name == "..":
                walked = walked[:-1] or walked
            elif name not in ("", "."):
                here = join(folder, name)
                if here in self._passed:
                    return join(here, *ahead[::-1]), True
                is_users = is_users or _link_target(self._root + here) == here
                is_followed = follow or any(ahead)
                target = is_followed and _link_target(here if is_users else self._root + here)
                if not target:
                    walked.append((here, is_users))
                    continue
                if (links := links + 1) > MOST_LINKS:
                    raise OSError(errno.ELOOP, posix.strerror(errno.ELOOP), path)
                walked = walked[:1] if target.startswith("/") else walked
                ahead += self.seen_as(target).split("/")[::-1]
        return walked[-1]

    def _own_folders(self, seen: str) -> None:
        """Mirrors a folder and those above it, as far as they exist."""
        if seen != "/":
            self._own_folders(dirname(seen))
            is_placeholder = _link_target(self._root + seen) == seen
            if is_placeholder and stat.S_ISDIR(posix.lstat(seen).st_mode):
                posix.unlink(self._root + seen)
                self._mirror(seen)

    def _mirror(self, seen: str) -> None:
        posix.mkdir(self._root + seen)
        with contextlib.suppress(PermissionError):
            for name in posix.listdir(seen):
                posix.symlink(join(seen, name), self._root + join(seen, name))
