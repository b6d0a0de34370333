"""`--no-weights`: a stand-in for the weights."""

from __future__ import annotations

import copy
import importlib
import inspect
import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from types import SimpleNamespace
from typing import Any

from inspector.probe.libraries import torch
from inspector.probe.patches import Patches
from inspector.probe.state import RunState

_WIDTHS = r"(\w+_)?(hidden_size|embed_dim|embedding_size)|d_model|n_embd|n_embed|dim|hidden_dim|word_embed_proj_dim"
_HEADS = r"(\w+_)?(attention|key_value|kv|query)_heads|(num|n)_heads?(_kv)?|multi_query_group_num"
_SMALL = {
    r"(\w+_)?(intermediate_size|ffn_dim|ffn_hidden_size)(_mlp)?|d_ff|dff|n_inner|\w+_lora_rank": 32,
    r"num_(local_)?experts|n_routed_experts|moe_num_experts": 4,
    r"num_experts_per_tok(en)?|experts_per_token|moe_(top)?k|top_k_experts": 2,
    r"n_group|topk_group": 1,
    r"hidden_size_per_layer_input": 2,
    r"mamba_d_state|(ssm_)?state_size|linear_(key|value)_head_dim": 16,
}
_HUB_ARGUMENTS = ("cache_dir", "force_download", "local_files_only", "token", "revision", "subfolder")
_MOST_STAND_IN_WEIGHTS = 400_000_000


class StandIn:
    """Builds a narrow model with random weights wherever the code loads one, and lets it run without a GPU.

    All layers stay, because code freezes and adapts layers by their number.
    """

    def __init__(self, run: RunState) -> None:
        self.dropped: set[str] = set()
        """The settings that were taken out."""
        self._run, patches = run, run.patches
        patches.wrap("transformers.modeling_utils:PreTrainedModel.from_pretrained", self._build)
        patches.wrap("transformers.training_args:TrainingArguments.__post_init__", self._without_gpu)
        patches.wrap("transformers.trainer:Trainer.train", self._from_the_start)
        patches.skip("transformers.utils.quantization_config:BitsAndBytesConfig.post_init")
        patches.wrap("peft.peft_model:load_peft_weights", lambda *_, **__: {})
        loaded = SimpleNamespace(missing_keys=[], unexpected_keys=[])
        patches.wrap("peft.peft_model:set_peft_model_state_dict", lambda *_, **__: loaded)
        patches.after_import("torch", lambda module: self._stay_on_cpu(patches, module))

    def _build(self, _: Any, kind: Any, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        source = pretrained_model_name_or_path
        hub = {name: kwargs[name] for name in _HUB_ARGUMENTS if name in kwargs}
        config = kwargs.pop("config", None)
        self.dropped |= {name for name in ("device_map", "load_in_4bit", "load_in_8bit") if kwargs.get(name)}
        is_quantized = kwargs.pop("quantization_config", None)
        if not hasattr(config, "to_dict"):
            settings = {name: value for name, value in kwargs.items() if "dtype" not in name}
            config = kind.config_class.from_pretrained(config or source, return_unused_kwargs=True, **settings)[0]
        config = copy.deepcopy(config)
        if vars(config).pop("quantization_config", None) or is_quantized:
            self.dropped.add("quantization_config")
        attention = kwargs.get("attn_implementation") or getattr(config, "_attn_implementation_internal", None)
        if attention not in (None, "eager", "sdpa") or kwargs.get("use_flash_attention_2"):
            self.dropped.add("attn_implementation")
            attention = None
        config._name_or_path = str(source)
        own = {name: kwargs[name] for name in inspect.signature(kind.__init__).parameters if name in kwargs}
        # The run's random numbers decide the order of its rows.
        with torch.random.fork_rng([]), ExitStack() as undo:
            undo.callback(setattr, self._run, "is_paused", self._run.is_paused)
            self._run.is_paused = True
            model = _narrow_model(lambda narrow: kind(narrow, *args, **own), config, attention)
        if model.can_generate():
            with suppress(OSError):  # The model has no such file.
                model.generation_config = type(model.generation_config).from_pretrained(source, **hub)
        if kwargs.get("output_loading_info"):
            return model, {"missing_keys": [], "unexpected_keys": [], "mismatched_keys": [], "error_msgs": []}
        return model

    def _without_gpu(self, original: Any, settings: Any) -> None:
        off = {"deepspeed": None, "fsdp": "", "fsdp_config": None, "use_vllm": False, "resume_from_checkpoint": None}
        if not importlib.import_module("torch").cuda.is_available():
            settings.use_cpu = True
            off.update(fp16=False, tf32=None, use_liger_kernel=False, ddp_backend=None, activation_offloading=False)
        for name, value in off.items():
            if getattr(settings, name, None):
                setattr(settings, name, value)
                self.dropped.add(name)
        settings.optim, settings.optim_args = "adamw_torch", None
        original(settings)

    def _from_the_start(self, original: Any, trainer: Any, *args: Any, **kwargs: Any) -> Any:
        if kwargs.pop("resume_from_checkpoint", None) or any(args[:1]):
            self.dropped.add("resume_from_checkpoint")
        return original(trainer, *[None][: len(args)], *args[1:], **kwargs)

    def _stay_on_cpu(self, patches: Patches, module: Any) -> None:
        if module.cuda.is_available():
            return

        def moved(value: Any) -> Any:
            return "cpu" if isinstance(value, (str, torch.device)) and str(value).startswith("cuda") else value

        def to(original: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
            return original(tensor, *map(moved, args), **{name: moved(value) for name, value in kwargs.items()})

        patches.wrap("torch:Tensor.to", to)
        patches.wrap("torch:Tensor.cuda", lambda _, tensor, *args, **kwargs: tensor)
        patches.skip("torch.cuda:set_device")


def _narrow_model(build: Callable[[Any], Any], config: Any, attention: str | None) -> Any:
    """The narrowest model that runs. Some kinds of position encoding are tied to the size of a head."""
    built, problem = None, None
    for keeps_head_size in (False, True):
        narrow = copy.deepcopy(config)
        try:
            _narrow(narrow, keeps_head_size, attention)
            with torch.device("meta"):
                size = sum(weight.numel() for weight in build(copy.deepcopy(narrow)).parameters())
            if size > _MOST_STAND_IN_WEIGHTS:
                raise ValueError(f"it would still have {size:,} weights")
            built = build(narrow).eval()
            ids = torch.arange(4, 12)[None]
            with torch.no_grad():
                decoder = {"decoder_input_ids": ids} if config.is_encoder_decoder else {}
                built(input_ids=ids, attention_mask=torch.ones_like(ids), **decoder)
            return built
        except Exception as error:  # Each architecture fails in its own way.
            problem = error
    if built is None:
        raise RuntimeError(f"--no-weights cannot make a small {config.model_type}: {problem}") from problem
    return built  # It may need more than ids, such as an image.


def _narrow(config: Any, keeps_head_size: bool, attention: str | None, width: int | None = None) -> None:
    sizes = {name: value for name, value in vars(config).items() if type(value) is int and value > 0}
    if width is None:
        text = config.get_text_config() if not config.is_encoder_decoder else config
        head_size = 16
        if keeps_head_size:
            head_size = getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads
        width = 2 * head_size
    for name, value in sizes.items():
        if re.fullmatch(_HEADS, name):
            value = min(value, 2)
        elif small := [most for pattern, most in _SMALL.items() if re.fullmatch(pattern, name)]:
            value = min(value, small[0])
        elif re.fullmatch(_WIDTHS, name):
            value = width
        elif name in ("head_dim", "d_kv", "kv_channels", "rotary_dim") and not keeps_head_size:
            value = min(value, width // 2)
        vars(config)[name] = value
    if "mamba_n_heads" in sizes:  # The heads of a state-space layer must fill its inner width.
        inner = width * sizes.get("mamba_expand", 2)
        vars(config).update(mamba_n_heads=2, mamba_d_head=inner // 2, mamba_n_groups=1, mamba_d_ssm=inner)
    elif config.model_type == "mamba2":
        vars(config).update(num_heads=2, head_dim=width * config.expand // 2, n_groups=1)
    for name in {"dtype", "torch_dtype"} & vars(config).keys():
        vars(config)[name] = torch.float32
    config._attn_implementation = attention
    for part in vars(config).values():
        if hasattr(part, "get_text_config"):
            _narrow(part, keeps_head_size, attention, width)
