import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton")


def run_checks(which, **variables):
    command = [sys.executable, Path(__file__).with_name("triton_checks.py"), which]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_interpreted_kernels_match_the_plain_loop():
    assert run_checks("interpret", TRITON_INTERPRET="1") == ["matched"] * 2


def test_kernels_compile_for_an_h100(tmp_path):
    assert run_checks("build", TRITON_INTERPRET="0", TRITON_HOME=str(tmp_path)) == ["built"] * 8
