"""A job for the backend's tests. Its folder's `do.py` is what it does."""

import os

WARMED_IN = []


def warm(notify):
    WARMED_IN.append(os.getpid())
    exec(os.environ.get("ERRAND_WARM", ""))


def run(context):
    exec((context.folder / "do.py").read_text(), {"context": context, "os": os, "WARMED_IN": WARMED_IN})
