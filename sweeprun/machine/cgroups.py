"""CPU and memory limits of this process's control groups: v1, v2 or a hybrid of the two."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def read_text(path: Path) -> str:
    """A kernel file's text, or "" where this system has no such file."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def read_counter(path: Path, name: str) -> int | None:
    match = re.search(rf"^{name} (\d+)$", read_text(path), re.MULTILINE)
    return int(match[1]) if match else None


class ControlGroups:
    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root
        self._cpu = list(self._groups("cpu"))
        self._memory = list(self._groups("memory"))

    def _groups(self, controller: str) -> Iterator[Path]:
        """Our group and its ancestors in every hierarchy that might hold this controller, nearest first."""
        membership = {}
        for line in read_text(self._root / "proc/self/cgroup").splitlines():
            _, controllers, group = line.split(":", 2)
            membership.update(dict.fromkeys(controllers.split(","), PurePosixPath(group)))
        for line in read_text(self._root / "proc/self/mountinfo").splitlines():
            before, _, after = line.partition(" - ")
            kind, *_, options = after.split()
            might_hold_it = kind == "cgroup2" or (kind == "cgroup" and controller in options.split(","))
            ours = membership.get("" if kind == "cgroup2" else controller)
            if not might_hold_it or ours is None:
                continue
            mounted_group, mount_point = before.split()[3:5]
            # A container often mounts just its own group, and still sees the host's name for it.
            inside = ours.is_relative_to(mounted_group) and ".." not in ours.parts
            relative = ours.relative_to(mounted_group) if inside else PurePosixPath()
            for level in (relative, *relative.parents):
                yield self._root / mount_point.lstrip("/") / level

    def cpu_quota(self) -> float | None:
        """The smallest quota, in cores."""
        quotas = []
        for group in self._cpu:
            words = read_text(group / "cpu.max").split() or [
                read_text(group / "cpu.cfs_quota_us"),
                read_text(group / "cpu.cfs_period_us"),
            ]
            if len(words) == 2 and all(word.isdigit() for word in words):
                quotas.append(int(words[0]) / int(words[1]))
        return min(quotas, default=None)

    def memory_headroom(self) -> int | None:
        """Bytes left under the tightest limit. Page cache that the kernel can drop counts as free."""
        headrooms = []
        for group in self._memory:
            for limit_file, usage_file, droppable in (
                ("memory.max", "memory.current", "inactive_file"),
                ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
            ):
                limit = read_text(group / limit_file)
                # v1 writes "no limit" as a number near 2**63.
                if limit.isdigit() and int(limit) < 2**60:
                    usage = int(read_text(group / usage_file) or 0)
                    headrooms.append(int(limit) - usage + (read_counter(group / "memory.stat", droppable) or 0))
        return min(headrooms, default=None)

    def oom_kills(self) -> int:
        """How many processes the kernel has killed for memory: in our group, or else on the machine."""
        files = [group / name for group in self._memory for name in ("memory.events", "memory.oom_control")]
        for file in (*files, self._root / "proc/vmstat"):
            count = read_counter(file, "oom_kill")
            if count is not None:
                return count
        return 0
