# shellcheck shell=bash
# Set-up shared by the scripts. Source it; it changes to the top of the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
TARGET=${CARGO_TARGET_DIR:-$PWD/target}
VENV=${SPLITFS_VENV:-$TARGET/venv}

say() { printf '\n== %s\n' "$*" >&2; }
die() { printf '%s: %s\n' "${0##*/}" "$*" >&2; exit 1; }

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# need COMMAND:PACKAGE... installs the Debian package of each command that is missing, or names them.
need() {
    local pair missing=()
    for pair; do
        PATH=$PATH:/usr/sbin:/sbin command -v "${pair%%:*}" >/dev/null || missing+=("${pair##*:}")
    done
    ((${#missing[@]})) || return 0
    if ! command -v apt-get >/dev/null || { ((EUID != 0)) && ! command -v sudo >/dev/null; }; then
        die "install these first (they are Debian's names): ${missing[*]}"
    fi
    say "Installing ${missing[*]}"
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Builds the binary and exports its path as SPLITFS, unless that is set already.
build() {
    if [[ -z ${SPLITFS:-} ]]; then
        command -v cargo >/dev/null || die "install Rust first: https://rustup.rs"
        need cc:build-essential
        say "Building splitfs"
        cargo build --release --locked
        SPLITFS=$TARGET/release/splitfs
    fi
    export SPLITFS
}

# python_env FILE makes sure that $VENV has the requirements in FILE, and puts it first on PATH.
python_env() {
    need python3:python3
    if [[ ! -x $VENV/bin/pip ]]; then
        python3 -c 'import ensurepip' 2>/dev/null || need python3-venv:python3-venv
        python3 -m venv "$VENV"
    fi
    "$VENV/bin/pip" install --quiet --disable-pip-version-check --requirement "$1"
    PATH=$VENV/bin:$PATH
}
