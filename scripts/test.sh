#!/usr/bin/env bash
# Set up .venv with everything, and run the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
[ -d .venv ] || python3 -m venv .venv
.venv/bin/python -m pip install --quiet --editable ".[dev]"
.venv/bin/python -m pytest "$@"
