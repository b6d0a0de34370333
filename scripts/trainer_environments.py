"""Builds the environments in which the tests run real trainers, with a CPU build of torch.

    python -m scripts.trainer_environments [NAME...]

They lie in the user's cache folder, so that checkouts share them. One is built again only when its packages change.
"""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

STORE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "tokenization-inspector", "environments")
TORCH = "2.13.0"
PACKAGES = {
    "new": "trl==1.20.0 transformers==5.27.1 datasets peft sentencepiece sentence-transformers==6.3.0",
    "old": "trl==0.17.0 transformers==4.51.3 peft==0.15.2 sentencepiece",
    "llama-factory": (
        "transformers==5.6.0 trl==0.24.0 peft==0.18.1 accelerate<=1.11 datasets<=4 av<=16 tyro<0.9 einops fire "
        "matplotlib omegaconf protobuf pydantic scipy sentencepiece tiktoken"
    ),
    "unsloth": (
        "trl==0.24.0 transformers==5.5.0 peft==0.18.1 datasets==4.3.0 triton bitsandbytes cut-cross-entropy einops "
        "hf-transfer msgspec pillow protobuf psutil pydantic sentencepiece tyro"
    ),
}
# Their dependencies include web pages, and packages whose published builds need CUDA.
WITHOUT_DEPENDENCIES = {"llama-factory": "llamafactory==0.9.5", "unsloth": "unsloth==2026.10.9 unsloth-zoo==2026.12.13"}
EMPTY_PACKAGES = {"llama-factory": "torchaudio"}


def built(name: str) -> Path:
    """The environment's `bin` folder."""
    folder = STORE / name
    record = folder / "packages.txt"
    wanted = f"{sys.version}\ntorch=={TORCH} {PACKAGES[name]} {WITHOUT_DEPENDENCIES.get(name, '')}\n"
    STORE.mkdir(parents=True, exist_ok=True)
    with (STORE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (record.exists() and record.read_text() == wanted and (folder / "bin" / "python").exists()):
            print(f"Building the trainer environment {name} in {folder}", file=sys.stderr)
            _build(name, folder)
            record.write_text(wanted)
    return folder / "bin"


def _build(name: str, folder: Path) -> None:
    install = ["pip", "install", "--python", str(folder / "bin" / "python")]
    _uv("venv", "--clear", "--python", sys.executable, str(folder))
    # uv links each file from its cache, so torch is unpacked once for all environments.
    _uv(*install, *_cpu_torch(), *PACKAGES[name].split())
    if name in WITHOUT_DEPENDENCIES:
        _uv(*install, "--no-deps", *WITHOUT_DEPENDENCIES[name].split())
    if name in EMPTY_PACKAGES:
        (next(folder.glob("lib/*/site-packages")) / f"{EMPTY_PACKAGES[name]}.py").touch()


def _cpu_torch() -> list[str]:
    """The wheel that pip's own settings offer, as behind a mirror; or else the one that uv finds at PyTorch."""
    wheels = STORE / f"torch-{TORCH}-{sys.implementation.cache_tag}"
    if not any(wheels.glob("*.whl")):
        download = ["download", "--quiet", "--no-deps", "--dest", str(wheels), f"torch=={TORCH}+cpu"]
        subprocess.run([sys.executable, "-m", "pip", *download], capture_output=True)
    return [*map(str, wheels.glob("*.whl"))] or ["--torch-backend=cpu", f"torch=={TORCH}"]


def _uv(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)


if __name__ == "__main__":
    for environment in sys.argv[1:] or PACKAGES:
        built(environment)
