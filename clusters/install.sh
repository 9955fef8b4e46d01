#!/usr/bin/env bash
# Installs this checkout, with pinned versions and its own Python, into ~/scsweep-env. Each node runs it.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
environment=$HOME/scsweep-env

python3 -m pip install --quiet --upgrade --target "$HOME/.scsweep-uv" uv
uv=$HOME/.scsweep-uv/bin/uv
[ -d "$environment" ] || "$uv" venv --python 3.14 "$environment"
"$uv" pip install --python "$environment" --constraint "$checkout/constraints.txt" --reinstall-package scsweep \
  "$checkout[cluster]" "$@"

# `ray submit` runs whichever `python` an interactive shell finds.
line='export PATH="$HOME/scsweep-env/bin:$PATH"'
grep -qsxF "$line" ~/.bashrc || echo "$line" >>~/.bashrc
