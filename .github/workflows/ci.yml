name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    container: python:3.14-bookworm
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
      # Most trained models' tensors may not be redistributed, so the tests that need them skip here.
      - run: CI=false bash .ci/run

  wheels:
    strategy:
      fail-fast: false
      matrix:
        python: ["3.14", "3.15"]
        platform: [linux-x86_64, linux-aarch64, macos-aarch64, macos-x86_64, windows-x86_64]
        include:
          - { platform: linux-x86_64, runner: ubuntu-24.04 }
          - { platform: linux-aarch64, runner: ubuntu-24.04-arm }
          - { platform: macos-aarch64, runner: macos-15 }
          - { platform: macos-x86_64, runner: macos-15-intel }
          - { platform: windows-x86_64, runner: windows-2025 }
    needs: cross
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      # Numba has no wheels for Intel Macs, so they test the one that Linux built.
      - if: matrix.platform == 'macos-x86_64'
        uses: actions/download-artifact@v8
        with:
          name: dist
      - if: matrix.platform == 'macos-x86_64'
        run: mkdir wheel && mv ./*macosx*x86_64.whl wheel
      - if: matrix.platform != 'macos-x86_64'
        run: BOXDECODE_PLATFORM=${{ matrix.platform }} python -m pip wheel --no-deps --wheel-dir wheel .
      - run: CI=false scripts/test-wheel python wheel/*.whl

  cross:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: make wheels
      - uses: actions/upload-artifact@v7
        with:
          name: dist
          path: dist
