"""Descriptors that a fork of the caller's process must not keep.

A pipeline may start `multiprocessing` workers in the middle of a sweep. If they kept its leases, locks
and lifeline, those would outlive the launcher.
"""

import os

_descriptors: set[int] = set()


def keep(descriptor: int) -> int:
    _descriptors.add(descriptor)
    return descriptor


def close(descriptor: int) -> None:
    if descriptor in _descriptors:
        _descriptors.remove(descriptor)
        os.close(descriptor)


def _close_all() -> None:
    for descriptor in list(_descriptors):
        close(descriptor)


os.register_at_fork(after_in_child=_close_all)
