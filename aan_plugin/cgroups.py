"""Reads the CPU quota that Docker, Kubernetes or systemd has put on this process, from Linux's control groups."""

import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_PROCESS = Path("/proc/self")


def cpu_quota() -> float:
    """In cores: the lowest of our own group's and those around it. Infinite where there is none."""
    try:
        return min(map(_quota_of, _groups()), default=math.inf)
    except (OSError, ValueError):  # a system without control groups
        return math.inf


def _groups() -> Iterator[Path]:
    """The folders of our group and of its ancestors, as far as they are mounted."""
    ours = {}  # by the kind of file system
    for line in (_PROCESS / "cgroup").read_text(errors="replace").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            ours["cgroup" if controllers else "cgroup2"] = PurePosixPath(group)
    for line in (_PROCESS / "mountinfo").read_text(errors="replace").splitlines():
        mount, _, file_system = line.partition(" - ")
        if (own := ours.get(file_system.partition(" ")[0])) is None:
            continue
        # A container often has only its own part of the tree mounted. Spaces and backslashes are written in octal.
        mounted, place = (field.replace(r"\040", " ").replace(r"\134", "\\") for field in mount.split(" ")[3:5])
        inside = own.relative_to(mounted) if own.is_relative_to(mounted) else PurePosixPath()
        yield from (Path(place, part) for part in (inside, *inside.parents))


def _quota_of(group: Path) -> float:
    try:
        if (group / "cpu.max").exists():  # version 2
            quota, period = (group / "cpu.max").read_text().split()
        else:
            quota, period = (group / "cpu.cfs_quota_us").read_text(), (group / "cpu.cfs_period_us").read_text()
    except OSError:  # the group does not control the CPU
        return math.inf
    return math.inf if quota == "max" or int(quota) <= 0 else int(quota) / int(period)
