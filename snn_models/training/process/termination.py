"""SIGTERM, as Slurm sends it to every process of a job: first save, then stop."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace


@contextmanager
def deferred_sigterm() -> Iterator[SimpleNamespace]:
    """SIGTERM only sets `.received`. If that is set at the block's end, the program then stops."""
    sigterm = SimpleNamespace(received=False)
    is_main = threading.current_thread() is threading.main_thread()  # which alone gets signals
    before = signal.getsignal(signal.SIGTERM)
    catches = is_main and before not in (signal.SIG_IGN, None)
    if catches:
        signal.signal(signal.SIGTERM, lambda *_: setattr(sigterm, "received", True))
    try:
        yield sigterm
    finally:
        if catches:
            signal.signal(signal.SIGTERM, before)
    if sigterm.received:
        if callable(before):
            before(signal.SIGTERM, None)
        raise SystemExit(128 + signal.SIGTERM)


def outlive_sigterm(_worker: int) -> None:
    """Let only its parent end a loading worker, whose death would break the parent's save."""
    parent = multiprocessing.parent_process()
    if parent is None or not hasattr(signal, "sigwaitinfo"):
        return

    def wait() -> None:
        while signal.sigwaitinfo({signal.SIGTERM}).si_pid != parent.pid:
            pass
        os._exit(0)

    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    threading.Thread(target=wait, daemon=True).start()
