#!/usr/bin/env bash
# Sets up what the tests need, then runs them. Further arguments go to pytest.
#
#   bash scripts/test.sh          needs no root, and writes only to the clone and to caches
#   bash scripts/test.sh --all    adds browsers, real trainers and real servers
set -euo pipefail
cd "$(dirname "$0")/.."
# The tests start hundreds of processes, and each would compile its libraries anew.
unset PYTHONDONTWRITEBYTECODE

chosen="not heavy"
if [ "${1:-}" = --all ]; then
  shift
  chosen=""
  cat <<TEXT
This installs what is missing of:
  - Chromium and Firefox, with their libraries and fonts, as system packages. That needs root.
  - four environments with real trainers and a CPU build of torch, and the Ollama and llama.cpp servers:
    about 4 GB in ${XDG_CACHE_HOME:-$HOME/.cache}/tokenization-inspector
TEXT
fi
[ -n "${INSPECTOR_TEST_DATA:-}" ] || chosen="${chosen:+$chosen and }not needs_data"

[ -x .venv/bin/python ] || python3 -m venv .venv
.venv/bin/python -m pip install --quiet uv
.venv/bin/uv pip install --quiet --python .venv/bin/python --editable '.[dev]'

if [[ $chosen != "not heavy"* ]]; then
  if [ "$(id -u)" = 0 ] && grep -qs '^ID=debian' /etc/os-release; then
    if ! command -v chromium >/dev/null || ! command -v firefox-esr >/dev/null; then
      apt-get update -qq
      DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        chromium firefox-esr fonts-noto-cjk fonts-noto-color-emoji >/dev/null
    fi
  else
    command -v chromium >/dev/null || .venv/bin/playwright install --with-deps chromium
    command -v firefox-esr >/dev/null || .venv/bin/playwright install --with-deps firefox
  fi
  .venv/bin/python -m scripts.trainer_environments
  .venv/bin/python -m scripts.servers
fi

exec .venv/bin/python -m pytest --numprocesses auto -m "$chosen" "$@"
