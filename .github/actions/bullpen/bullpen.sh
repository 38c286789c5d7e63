#!/usr/bin/env bash
# The `bullpen` of a workflow. A workflow cannot compute a variable's name, so it passes a profile's secrets as
# OWN_NAME, and they get their real names here: AGGRO_NAME for aggro.
set -euo pipefail
for name in "${!OWN_@}"; do
    value=${!name}
    unset "$name"
    export "$SECRET_PREFIX${name#OWN_}=$value"
done
home=$(dirname "$0")/..
# Where policy/requirements.txt is installed, once a strategy that imports a package is asked.
export BULLPEN_PACKAGES=$home/packages
PYTHONPATH=$home/source${PYTHONPATH:+:$PYTHONPATH} exec "$home/venv/bin/python" -P -m bot "$@"
