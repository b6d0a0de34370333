"""Installs the Ollama and llama.cpp servers that the tests ask: conda-forge's CPU builds, about 1 GB.

    python -m scripts.servers

They lie in the user's cache folder, so that checkouts share them. The `py-rattler` library installs them, so no conda
is needed. Each has a folder of its own: in a shared one, Ollama loads llama.cpp's `libggml` and crashes.
"""

import asyncio
import fcntl
import os
import subprocess
import sys
from pathlib import Path

STORE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "tokenization-inspector", "servers")
PACKAGES = {"ollama": ("ollama", "0.24.0"), "llama-server": ("llama.cpp", "9222")}


def installed(program: str) -> Path:
    package, version = PACKAGES[program]
    folder = STORE / f"{package}-{version}"
    path, specification = folder / "bin" / program, f"{package} =={version} cpu*"
    STORE.mkdir(parents=True, exist_ok=True)
    with (STORE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _starts(path):
            print(f"Installing {package} {version} in {folder}", file=sys.stderr)
            try:
                asyncio.run(_install(specification, folder))
            except Exception as error:  # The library's errors have no common root.
                raise SystemExit(
                    f"{package} {version} could not be installed: {error}\n"
                    "Install micromamba, which follows your conda settings, and run this before the tests:\n"
                    f"  micromamba create --yes --prefix '{folder}' --channel conda-forge '{specification}'\n"
                    f"Or link your own build of that version as {path}"
                ) from None
    return path


def _starts(program: Path) -> bool:
    return program.exists() and subprocess.run([program, "--help"], capture_output=True).returncode == 0


async def _install(specification: str, folder: Path) -> None:
    import rattler

    packages = await rattler.solve(["conda-forge"], [specification], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(packages, folder, show_progress=False)


if __name__ == "__main__":
    for name in PACKAGES:
        installed(name)
