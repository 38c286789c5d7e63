# Sourced after venv.sh: defines `provide_tool`.

# provide_tool NAME VERSION GO_PACKAGE: puts that program on the PATH, from conda-forge or else built by Go.
# GitHub's runners have Go.
provide_tool() {
    local home=$root/.venv/tools/$1-$2
    PATH=$home/bin:$PATH
    [ -x "$home/bin/$1" ] && return
    echo "Installing $1 $2 into .venv (once)..." >&2
    if command -v micromamba >/dev/null; then
        micromamba create --yes --quiet --prefix "$home" --channel conda-forge "$1=$2" >&2
    elif command -v go >/dev/null; then
        GOBIN=$home/bin go install "$3@v$2" >&2
    else
        echo "Installing $1 needs micromamba or Go on the PATH." >&2
        return 1
    fi
}

# provide_redis: puts redis-server on the PATH, from conda-forge or else the system's packages.
provide_redis() {
    local home=$root/.venv/tools/redis as_root=
    PATH=$PATH:$home/bin
    command -v redis-server >/dev/null && return
    echo "Installing Redis (once)..." >&2
    if command -v micromamba >/dev/null; then
        micromamba create --yes --quiet --prefix "$home" --channel conda-forge redis-server >&2
    elif command -v apt-get >/dev/null; then
        [ "$(id -u)" = 0 ] || as_root=sudo
        $as_root apt-get update -qq >&2
        $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends redis-server >&2
    elif command -v brew >/dev/null; then
        brew install redis >&2
    else
        echo "Installing Redis needs micromamba, apt-get or brew on the PATH." >&2
        return 1
    fi
    redis-server --version >&2
}

# provide_environment PINS: installs a requirements file, such as bt.txt, into an environment, .venv/tools/bt.
provide_environment() {
    local home
    home=$root/.venv/tools/$(basename "$1" .txt)
    cmp -s "$1" "$home/installed" && return
    "$(find_python)" -m venv "$home"
    "$home/bin/pip" install --quiet --disable-pip-version-check -r "$1" >&2
    cp "$1" "$home/installed"
}
