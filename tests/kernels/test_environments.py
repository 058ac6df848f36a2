"""The kernels on other processors, with bounds checks, after a fork, and with no cache."""

import os
import platform
import subprocess
import sys

import pytest

from tests.oracles import ROOT

FIT = """
import numpy as np, streamols as so
def fit():
    X = np.random.default_rng(0).standard_normal((300_000, 9)) + 1e6 * (np.arange(9) % 2)
    acc = so.Accumulator()
    acc.update_many(X[:, 1:], X[:, 0])
    return " ".join(f"{value:.12e}" for value in acc.solve().beta)
"""


def run(*arguments, **environment):
    result = subprocess.run(
        [sys.executable, *arguments],
        cwd=ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def expected():
    return run("-c", FIT + "print(fit())", NUMBA_NUM_THREADS="1")


@pytest.mark.parametrize("without_avx512", [False, True])
def test_the_kernels_tests_pass_with_bounds_checks(without_avx512):
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    older = (
        {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
        if is_x86 and without_avx512
        else {}
    )
    run("-m", "pytest", "-q", "tests/kernels/test_accumulating.py", NUMBA_BOUNDSCHECK="1", **older)


def test_a_processor_with_no_fused_multiply_add_and_five_threads(expected):
    assert (
        run("-c", FIT + "print(fit())", NUMBA_CPU_NAME="generic", NUMBA_NUM_THREADS="5") == expected
    )


def test_with_no_writable_cache_folder(expected):
    # The tests may run as root, who can write anywhere; but nobody can make a folder in a file.
    nowhere = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(ROOT / "LICENSE" / "cache"),
    }
    assert run("-c", FIT + "print(fit())", **nowhere) == expected


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_in_a_child_forked_after_the_threads_have_run_and_at_exit(expected):
    code = """
import atexit, multiprocessing
fit()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(fit).get(60))
atexit.register(lambda: print(fit()))
"""
    assert run("-c", FIT + code, NUMBA_NUM_THREADS="2") == expected * 2


def test_importing_the_package_loads_nothing_heavy():
    loaded = run("-c", "import sys, streamols; print(*sys.modules)").split()
    assert "streamols" in loaded
    assert not {"numba", "scipy", "polars", "river", "narwhals"} & set(loaded)
