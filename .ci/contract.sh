# Sourced by .ci/platforms and .ci/sanitize. Environments and builds stay in $cache, so the source
# tree is untouched. Delete that folder to pick up newer releases.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
cache=${FLATRANK_CI_CACHE:-${TMPDIR:-/tmp}/flatrank-ci}
mkdir -p "$cache"

# requirements EXTRA...: what pyproject.toml needs to build and to run, with those extras.
requirements() {
    python3 -c 'import sys, tomllib
project = tomllib.load(open("pyproject.toml", "rb"))
extras = sum((project["project"]["optional-dependencies"][name] for name in sys.argv[1:]), [])
print(*project["build-system"]["requires"], *project["project"]["dependencies"], *extras)' "$@"
}

# environment NAME "CONDA-FORGE PACKAGES" REQUIREMENT...: with no packages, a venv of python3.
environment() {
    local prefix=$cache/env/$1 packages=$2
    shift 2
    [[ -f $prefix/made && $(<"$prefix/made") == "$packages $*" ]] && return
    rm -rf "$prefix"
    if [[ $packages ]]; then
        micromamba create -q -y -p "$prefix" --override-channels -c conda-forge $packages
    else
        python3 -m venv "$prefix"
    fi
    (($# == 0)) || "$prefix/bin/python" -m pip install -q --only-binary :all: "$@" pytest hypothesis
    echo "$packages $*" >"$prefix/made"
}

# build NAME ENVIRONMENT: the working tree into $cache/build/NAME/lib, with $CC and $LDFLAGS.
build() {
    local folder=$cache/build/$1
    rm -rf "$folder"
    mkdir -p "$folder/source"
    tar -c --exclude '*.so' --exclude '*.egg-info' --exclude __pycache__ \
        pyproject.toml setup.py MANIFEST.in README.md pyx src | tar -x -C "$folder/source"
    "$cache/env/$2/bin/python" -m pip install -v --no-build-isolation --no-deps \
        --target "$folder/lib" "$folder/source" >"$folder/log" 2>&1 || {
        tail -n 60 "$folder/log"
        return 1
    }
}

# on_build NAME ENVIRONMENT ARGUMENT...: Python, with that build as flatrank.
on_build() {
    PYTHONPATH=$cache/build/$1/lib PYTHONDONTWRITEBYTECODE=1 "$cache/env/$2/bin/python" "${@:3}"
}

# contract NAME ENVIRONMENT PYTEST-OPTION...: the suite, on each instruction set that runs here.
contract() {
    on_build "$1" "$2" -m pytest -q -p no:cacheprovider tests/contract -m "" -k "not cuda" "${@:3}"
}
