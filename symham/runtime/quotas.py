"""The share of the machine that a container, a batch scheduler or a Dask worker gives this process."""

import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

MEMBERSHIPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def core_quota() -> float:
    """How many cores' worth of time Linux's control groups allow, in either of their versions."""
    least = math.inf
    for group in _groups("cpu"):
        match _words(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period] if quota.isdigit():
                least = min(least, math.ceil(int(quota) / int(period)))
    return least


def memory_left() -> float:
    """The bytes that they still allow. Cached files count as free, since the kernel drops them first."""
    least = math.inf
    for group in _groups("memory"):
        limits = _words(group, "memory.max", "memory.high", "memory.limit_in_bytes")
        used = sum(map(int, _words(group, "memory.current", "memory.usage_in_bytes")))
        words = _words(group, "memory.stat")
        sizes = dict(zip(words[::2], map(int, words[1::2]), strict=True))
        cached = sum(sizes.get(f"total_{key}", sizes.get(key, 0)) for key in ("active_file", "inactive_file"))
        least = min([least, *(int(limit) - used + cached for limit in limits if limit.isdigit())])
    return least


def dask_worker() -> Any:
    """The worker that runs this thread's task, if any."""
    if get_worker := getattr(sys.modules.get("distributed"), "get_worker", None):
        with suppress(ValueError):
            return get_worker()
    return None


def _groups(controller: str) -> Iterator[Path]:
    """This process's group and those above it, whose limits bind too. A container may see only the top."""
    for line in _text(MEMBERSHIPS).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount, own = GROUPS / controller if controllers else GROUPS, Path(name.lstrip("/"))
            yield from (mount / group for group in (own, *own.parents))


def _words(group: Path, *files: str) -> list[str]:
    return [word for file in files for word in _text(group / file).split()]


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8", "surrogateescape")
    except OSError:
        return ""
