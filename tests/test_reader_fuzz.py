"""Damaged files give a result or a short refusal, in little time and memory."""

import gzip
import io
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oracle_sim as osim
from oracle_sim.errors import InputError
from oracle_sim.readers.matrices import read_matrix

INPUTS = Path(__file__).with_name("inputs")
TABLES = {
    "genotype.csv": {"label": "affected", "count": "people"},
    "visits.csv": {"label": "cured"},
    "no_header.csv": {"label": 3, "header": False},
    "missing.csv": {"label": "edible", "missing": "level"},
    "signs.csv": {"label": "class"},
    "sparse.libsvm": {},
    "weather.arff": {},
    "book.xls": {"label": "guéri"},
    **{name: {"label": "guéri"} for name in ("windows.csv", "unicode.txt", "packed.csv.gz", "book.xlsx")},
}
np.save(NPY := io.BytesIO(), np.eye(2))
MATRICES = {
    "k.npy": NPY.getvalue(),
    "k.csv": b",a,b\na,1,0.5\nb,0.5,1\n",
    "k.txt": b"1 0.5\n0.5 1\n",
    "k.libsvm": b"1 0:1 1:1 2:0.5\n-1 0:2 1:0.5 2:1\n",
    "k.gz": gzip.compress(b"1;0,5\n0,5;1\n", mtime=0),
}
PIECES = [
    *(bytes([byte]) for byte in b"\n\r\0,;\t| \"'{}%#:?-+.e019\xff"),
    *(b"nan", b"inf", b"1e308", b"1e-320", b"99999999999", b"9" * 400, b"x" * 2000, b"@data\n", b"1,234"),
]
EDITS = st.lists(
    st.tuples(st.integers(0, 999), st.integers(0, 6), st.sampled_from(PIECES) | st.binary(max_size=3)),
    min_size=1,
    max_size=4,
)


def damaged(data, edits):
    for place, removed, added in edits:
        at = place * (len(data) + 1) // 1000
        data = data[:at] + added + data[at + removed :]
    return data


def outcome(read, path, data):
    """What was read, or None after a refusal."""
    path.write_bytes(data)
    start = time.process_time()
    tracemalloc.start()
    try:
        return read(path)
    except InputError as error:
        assert len(str(error)) < len(str(path)) + 450
        assert "\n" not in str(error)
        return None
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert time.process_time() - start < 20
        assert peak < 200e6


@pytest.mark.parametrize("name", TABLES)
def test_a_damaged_table(tmp_path, name):
    def read(path):
        return osim.Distribution.from_table(path, **TABLES[name])

    assert read(INPUTS / name).m > 1

    @settings(max_examples=40)
    @given(EDITS)
    def check(edits):
        if found := outcome(read, tmp_path / name, damaged((INPUTS / name).read_bytes(), edits)):
            assert found.probabilities.sum() == pytest.approx(1)
            assert set(found.row_points) - {-1} == set(range(found.m))

    check()


@pytest.mark.parametrize("name", MATRICES)
def test_a_damaged_matrix(tmp_path, name):
    (tmp_path / name).write_bytes(MATRICES[name])
    assert read_matrix(tmp_path / name).shape == (2, 2)

    @settings(max_examples=40)
    @given(EDITS)
    def check(edits):
        found = outcome(read_matrix, tmp_path / name, damaged(MATRICES[name], edits))
        assert found is None or found.shape == (len(found), len(found))

    check()
