"""Writing files so that a reader sees the old one or the new one, never a part."""

import os
import uuid
from pathlib import Path


def _link(draft: Path, path: Path) -> None:
    try:
        os.link(draft, path)
    except FileExistsError:
        pass
    except OSError:  # a filesystem with no hard links
        if not path.exists():
            draft.replace(path)


def write(path: Path, content: str | bytes, *, replace: bool = True) -> None:
    """Without `replace`, a file that is already there stays: on NFS, its readers would lose it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        if replace:
            draft.replace(path)
        else:
            _link(draft, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)
