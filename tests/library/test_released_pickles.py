"""What release 9cc3a1a pickled: data/release1.pickle holds the values that are listed here."""

import pickle
from pathlib import Path

import xbackend as xb


def test_they_open():
    stored = pickle.loads((Path(__file__).parent / "data/release1.pickle").read_bytes())
    assert stored["backends"] == [
        xb.get_backend(n) for n in ("torch-cpu", "mlx-cpu+raw", "paddle-cpu+invariant")
    ]
    assert (stored["custom"].name, stored["custom"].abs) == ("mine", abs)
    assert stored["optimizers"] == [xb.SGD(0.1, 0.9), xb.Adam(0.1), xb.AdamW(0.1), xb.Muon(0.1)]
    assert [type(error) for error in stored["errors"][:3]] == [
        xb.Unsupported,
        xb.LinAlgError,
        xb.BackendUnavailable,
    ]
    assert isinstance(stored["errors"][3], TypeError) and isinstance(stored["errors"][3], ValueError)
    assert stored["public"] == {name: getattr(xb, name) for name in stored["public"]}
    assert len(stored["public"]) == 14
    qr, top, info = stored["results"]
    assert (qr.R.tolist(), top.indices.tolist(), info.bits) == ([[1.0]], [1], 16)
