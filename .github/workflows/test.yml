# This workflow passes actionlint, but has not yet run on GitHub.
name: Test and build

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, python: "3.11" }
          - { os: windows-latest, python: "3.12" }
          - { os: macos-latest, python: "3.12" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install --editable ".[dev]"
      - run: python -m pytest --numprocesses 2 --dist loadfile
        env:
          OMP_NUM_THREADS: "1"
      - if: runner.os == 'Linux'
        run: ruff check . && ruff format --check . && mypy && lint-imports

  build:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo apt-get update && sudo apt-get install --yes nsis
      - run: python -m pip install . uv
      - run: python scripts/windows/build.py
      - uses: actions/upload-artifact@v4
        with:
          name: windows
          path: dist/
          compression-level: 0

  install:
    needs: build
    runs-on: windows-latest
    timeout-minutes: 30
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: windows
      - name: Install, survey, teach and uninstall
        shell: pwsh
        run: |
          $PSNativeCommandUseErrorActionPreference = $true
          $program = "$env:LOCALAPPDATA\Programs\wiltwatch"
          $wiltwatch = "$program\bin\wiltwatch.exe"
          Start-Process (Get-Item *-setup.exe -Exclude *teaching*).FullName /S -Wait
          Start-Process (Get-Item *-teaching-setup.exe).FullName /S -Wait
          & $wiltwatch demo -o 春季
          & $wiltwatch demo --practice greenhouse -o practice
          & $wiltwatch train practice/pictures -o model --steps 2
          Start-Process "$program\uninstall.exe" /S -Wait
          if (Test-Path $program) { throw "The uninstaller left files" }
