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
