#!/usr/bin/env bash
# Sets up what the tests need, then runs them. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
# The tests start hundreds of processes, and each would compile its libraries anew.
unset PYTHONDONTWRITEBYTECODE

[ -x .venv/bin/python ] || python3 -m venv .venv
.venv/bin/python -m pip install --quiet uv
.venv/bin/uv pip install --quiet --python .venv/bin/python --editable '.[dev]'

if ! command -v chromium >/dev/null; then
  if [ "$(id -u)" = 0 ] && grep -qs '^ID=debian' /etc/os-release; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
      chromium fonts-noto-cjk fonts-noto-color-emoji >/dev/null
  else
    .venv/bin/playwright install --with-deps chromium
  fi
fi

.venv/bin/python -m scripts.trainer_environments
.venv/bin/python -m scripts.servers

exec .venv/bin/python -m pytest --numprocesses auto "$@"
