import fcntl
import os
import threading

from sweeprun.store.locks import is_locked, try_lock


def test_a_look_at_a_lock_does_not_keep_a_launcher_from_it(tmp_path):
    with (tmp_path / "lock").open("w") as looking:
        fcntl.flock(looking, fcntl.LOCK_SH)
        threading.Timer(0.005, fcntl.flock, [looking, fcntl.LOCK_UN]).start()
        lock = try_lock(tmp_path / "lock")
    assert (is_locked(tmp_path / "lock"), try_lock(tmp_path / "lock")) == (True, None)
    lock.release()


def test_a_fork_of_the_caller_does_not_keep_a_lock_alive(tmp_path):
    lock, (started, starter), (ended, ender) = try_lock(tmp_path / "lock"), os.pipe(), os.pipe()
    if (pid := os.fork()) == 0:
        os.write(starter, b"!")
        os.read(ended, 1)
        os._exit(0)
    os.read(started, 1)
    lock.release()
    held = is_locked(tmp_path / "lock")
    os.write(ender, b"!")
    os.waitpid(pid, 0)
    assert not held
