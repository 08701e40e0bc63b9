"""Whole programs that were written for LangChain still work once their imports are migrated."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SUITE = Path(__file__).with_name("conformance")
PROGRAMS = sorted(SUITE.glob("programs/*.py"))


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_a_migrated_program_does_what_it_did(program, tmp_path):
    for path in program, program.with_suffix(".toml"):
        shutil.copy(path, tmp_path)
    command = [sys.executable, SUITE / "run.py", "gofer", tmp_path]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert done.stdout == "1/1\n", done.stderr
