"""Caches the networks' outputs by model and input, because many tests replay the same recordings.

Run as a script, it is the `riverlens` program with this cache. The cache lasts for one test session.
"""

import hashlib
import os
import pickle
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np

from riverlens.cli.main import main
from riverlens.inference.sessions import Session

_initialize_session = Session.__init__
_run_session = Session.run_each


def _initialize_with_digest(session, content, *arguments, **options):
    _initialize_session(session, content, *arguments, **options)
    session.model_digest = hashlib.sha256(content)


def _run_with_cache(session, feeds):
    if not hasattr(session, "model_digest"):  # created before the cache was enabled
        return _run_session(session, feeds)
    digest = session.model_digest.copy()
    for inputs in feeds:
        for name, tensor in inputs.items():
            digest.update(f"{name} {tensor.shape} {tensor.dtype}".encode())
            digest.update(np.ascontiguousarray(tensor))
    path = Path(os.environ["TEST_INFERENCE_CACHE"], digest.hexdigest())
    if not path.exists():
        temporary_path = path.with_suffix(f".{os.getpid()}")
        temporary_path.write_bytes(pickle.dumps(_run_session(session, feeds)))
        temporary_path.replace(path)
    return pickle.loads(path.read_bytes())


@contextmanager
def cache_inference():
    with patch.multiple(Session, __init__=_initialize_with_digest, run_each=_run_with_cache):
        yield


if __name__ == "__main__":
    with cache_inference():
        main()
