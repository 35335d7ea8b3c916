name: wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # macOS has no OpenMP, and Homebrew's would tie the wheel to the runner's version of it.
      - uses: mamba-org/setup-micromamba@v2
        if: runner.os == 'macOS'
        with:
          micromamba-root-path: ${{ runner.temp }}/mamba
          environment-name: openmp
          create-args: llvm-openmp
      - name: Use that OpenMP
        if: runner.os == 'macOS'
        run: |
          prefix=$RUNNER_TEMP/mamba/envs/openmp
          {
            echo "CPPFLAGS=-I$prefix/include"
            echo "LDFLAGS=-L$prefix/lib -Wl,-rpath,$prefix/lib"
            echo "MACOSX_DEPLOYMENT_TARGET=11.0"
          } >>"$GITHUB_ENV"
      - uses: msys2/setup-msys2@v2
        if: runner.os == 'Windows'
        id: msys2
        with:
          msystem: CLANG64
          install: mingw-w64-clang-x86_64-clang mingw-w64-clang-x86_64-llvm-openmp
      - name: Use that clang
        if: runner.os == 'Windows'
        env:
          TOOLS: ${{ steps.msys2.outputs.msys2-location }}\clang64\bin
        run: |
          echo "$TOOLS" >>"$GITHUB_PATH"
          echo "CC=$(cygpath -m "$TOOLS")/clang.exe" >>"$GITHUB_ENV"
      - run: pip install cibuildwheel && cibuildwheel --output-dir dist
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: dist/*.whl

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist/*.tar.gz
