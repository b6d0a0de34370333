"""Real Ollama and llama.cpp servers on loopback, with a tiny model that has SmolLM2's tokenizer and random weights."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx
import numpy as np
from safetensors.numpy import save_file

from inspector.core.access import LOCAL
from inspector.engines.sources import resolve
from scripts.servers import installed
from tests.support import SMOL

_WIDTH, _VOCABULARY = 64, 49152


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def tiny_model(folder, **tokenizer_config):
    folder.mkdir()
    source = resolve(SMOL, LOCAL).folder
    shutil.copy(source / "tokenizer.json", folder)
    config = json.loads((source / "tokenizer_config.json").read_text()) | tokenizer_config
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    sizes = {"hidden_size": _WIDTH, "intermediate_size": _WIDTH, "vocab_size": _VOCABULARY, "num_hidden_layers": 1}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 2, "max_position_embeddings": 8192}
    rest = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "rms_norm_eps": 1e-5, "rope_theta": 1e4}
    (folder / "config.json").write_text(json.dumps(sizes | rest | {"bos_token_id": 1, "eos_token_id": 2}))
    shapes = {"embed_tokens": (_VOCABULARY, _WIDTH), "norm": (_WIDTH,)}
    shapes |= {f"layers.0.{name}_layernorm": (_WIDTH,) for name in ("input", "post_attention")}
    shapes |= {f"layers.0.self_attn.{name}_proj": (_WIDTH, _WIDTH) for name in "qkvo"}
    shapes |= {f"layers.0.mlp.{name}_proj": (_WIDTH, _WIDTH) for name in ("gate", "up", "down")}
    chance = np.random.default_rng(0)
    tensors = {f"model.{name}.weight": chance.normal(0, 0.1, shape).astype("f2") for name, shape in shapes.items()}
    save_file(tensors, folder / "model.safetensors")
    return folder


@contextmanager
def running(command, ready_url, log, environment=None):
    with log.open("w") as output:
        process = subprocess.Popen(command, env=environment, stdout=output, stderr=output, start_new_session=True)
    try:
        deadline = time.monotonic() + 180
        while not _answers(ready_url):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # Ollama's runner is its child.
        process.wait()


def _answers(url):
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).is_success
    return False


class Ollama:
    def __init__(self, folder):
        self.folder, self.program, self.url = folder, installed("ollama"), f"http://127.0.0.1:{free_port()}"
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "OLLAMA_MODELS": str(folder / "models")}
        self.environment |= {"OLLAMA_HOST": self.url, "OLLAMA_NO_CLOUD": "1", "OLLAMA_NOPRUNE": "1"}
        self.client = httpx.Client(base_url=self.url, timeout=180, trust_env=False)

    def create(self, name, modelfile):
        """With Ollama's own reader of Modelfiles. Returns its complaint, if it has one."""
        path = self.folder / "Modelfile"
        path.write_bytes(modelfile if isinstance(modelfile, bytes) else modelfile.encode())
        command = [self.program, "create", name, "-f", path]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        return done.stderr.rpartition("Error: ")[2] if done.returncode else None

    def convert(self, name, **tokenizer_config):
        """Creates a model from safetensors, and returns its GGUF."""
        assert self.create(name, f"FROM {tiny_model(self.folder / name, **tokenizer_config)}") is None
        lines = self.show(name)["modelfile"].splitlines()
        gguf = self.folder / f"{name}.gguf"
        gguf.symlink_to(next(line.removeprefix("FROM ") for line in lines if line.startswith("FROM ")))
        return gguf

    def show(self, name):
        return self.client.post("/api/show", json={"model": name}).json()

    def prompt(self, name, **chat):
        """None if Ollama answers with an error."""
        answer = self.client.post(
            "/api/chat", json={"model": name, "stream": False, "_debug_render_only": True, **chat}
        )
        return answer.json()["_debug_info"].get("rendered_template", "") if answer.is_success else None

    def prompt_length(self, name, messages):
        """How many tokens the model really reads."""
        request = {"model": name, "stream": False, "messages": messages, "options": {"num_predict": 1}}
        return self.client.post("/api/chat", json=request).json()["prompt_eval_count"]


@contextmanager
def ollama_server(folder):
    ollama = Ollama(folder)
    with running([ollama.program, "serve"], f"{ollama.url}/api/version", folder / "log", ollama.environment):
        yield ollama


@contextmanager
def llama_server(gguf, folder, *flags):
    port = free_port()
    command = [installed("llama-server"), "-m", gguf, "--host", "127.0.0.1", "--port", str(port), "--offline"]
    command += ["--threads", "1", "--ctx-size", "512", "--parallel", "1", "--no-webui", *flags]
    url, environment = f"http://127.0.0.1:{port}", {"PATH": os.environ["PATH"], "HOME": str(folder)}
    with running(command, f"{url}/health", folder / f"llama-{port}.log", environment):
        yield url
