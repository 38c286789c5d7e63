# Sourced by the other scripts: sets $root and $python, and defines `provide`.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
python=$root/.venv/bin/python
export PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH}

# provide FILE: installs that requirements file into .venv, unless this version of it is there already.
provide() {
    local stamp=$root/.venv/installed-${1//\//-}
    [ -x "$python" ] && cmp -s "$root/$1" "$stamp" && return
    echo "Installing $1 into .venv (once)..." >&2
    [ -x "$python" ] || "$(find_python)" -m venv "$root/.venv" >&2
    "$python" -m pip install --quiet --disable-pip-version-check -r "$root/$1" >&2
    cp "$root/$1" "$stamp"
}

find_python() {
    for name in python3 python3.14 python3.13 python3.12 python3.11; do
        "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo "$name" && return
    done
    echo "Bullpen needs Python 3.11 or later on PATH." >&2
    echo false
}
