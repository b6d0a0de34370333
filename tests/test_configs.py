import json
import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import inspector
from inspector.cli import main
from inspector.core.access import LOCAL, PUBLIC, Access
from inspector.core.case import Lane
from inspector.core.errors import InspectorError
from inspector.recipes.configs import read_config
from tests.support import chat

LLAMA_FACTORY = """\
### model
model_name_or_path: Qwen/Qwen2-0.5B-Instruct
### method
stage: rm
finetuning_type: lora
lora_target: all
template: qwen
cutoff_len: 1024
learning_rate: 1.0e-4
"""
REWARD_LANE = {
    "recipe": "llama-factory",
    "tokenizer": "Qwen/Qwen2-0.5B-Instruct",
    "max_length": 1024,
    "options": {"stage": "rm", "template": "qwen"},
}
FLAGS = "--model_name_or_path Qwen/Qwen2-0.5B-Instruct --stage rm --do_train --template qwen --cutoff_len 1024 --fp16"


@pytest.mark.parametrize(
    "text",
    [
        LLAMA_FACTORY,
        "\ufeff" + LLAMA_FACTORY.replace("\n", "\r\n"),
        json.dumps(
            {"model_name_or_path": REWARD_LANE["tokenizer"], **REWARD_LANE["options"], "cutoff_len": 1024}, indent="\t"
        ),
        f"llamafactory-cli train {FLAGS}",
        f"$ CUDA_VISIBLE_DEVICES=0 python src/train_bash.py {FLAGS} --deepspeed ds.json",
        "#!/bin/bash\n# It's a test: --template llama3\nllamafactory-cli train " + FLAGS.replace(" --", " \\\r\n  --"),
        "llamafactory-cli train " + FLAGS.replace(" --", " ^\n--"),
        "llamafactory-cli train " + FLAGS.replace("qwen ", '"qwen" ').replace("len 1024", "len=1024"),
        LLAMA_FACTORY.replace(" ", "\xa0"),
        f"llamafactory-cli train {FLAGS}".replace(" ", "\xa0"),
        f"```yaml\n{LLAMA_FACTORY}```",
        f"conda activate dpo\npip install trl\n!llamafactory-cli train {FLAGS}",
        'NAME=Qwen2-0.5B\nexport MODEL="Qwen/$NAME-Instruct"\nLEN=${LEN:-1024}\n'
        "lmf train --model_name_or_path ${MODEL} --stage rm --template qwen --cutoff_len $LEN",
    ],
)
def test_a_llama_factory_config_gives_the_same_lane_however_it_is_written(text):
    config = read_config(text, LOCAL)
    assert config.lane == REWARD_LANE
    assert config.used == ("model_name_or_path", "stage", "template", "cutoff_len")


def test_a_command_takes_its_yaml_and_its_overrides(tmp_path):
    (tmp_path / "rm.yaml").write_text(LLAMA_FACTORY)
    command = f"llamafactory-cli train {tmp_path}/rm.yaml cutoff_len=64"
    assert read_config(command, LOCAL).lane == {**REWARD_LANE, "max_length": 64}
    assert read_config("lmf train --config=rm.yaml", LOCAL, folder=tmp_path).lane == REWARD_LANE
    with pytest.raises(InspectorError, match="which is not here"):
        read_config(command, Access(PUBLIC))


def test_an_axolotl_config_joins_the_dataset_settings_to_the_top_level_ones():
    text = """
base_model: org/model
sequence_len: 4096
sample_packing: true
eot_tokens: ["<|im_end|>"]
special_tokens: {pad_token: "<unk>"}
chat_template: jinja
chat_template_jinja: "{{ messages }}"
datasets:
  - {path: first.json, type: alpaca}
  - {path: data/second.jsonl, type: chat_template, field_messages: conversations, train_on_eos: last}
"""
    options = {"eot_tokens": ["<|im_end|>"], "sample_packing": True, "chat_template": "jinja"}
    assert read_config(text, LOCAL, data_file="elsewhere/second.jsonl").lane == {
        "recipe": "axolotl",
        "tokenizer": "org/model",
        "max_length": 4096,
        "template": "{{ messages }}",
        "overrides": {"pad_token": "<unk>"},
        "options": {**options, "type": "chat_template", "field_messages": "conversations", "train_on_eos": "last"},
    }
    with pytest.raises(InspectorError, match="read in different ways"):
        read_config(text, LOCAL)


def test_an_axolotl_key_at_a_level_where_it_is_not_read_is_named_and_not_used():
    config = read_config(
        "base_model: a/b\ntrain_on_eos: none\ndatasets: [{type: chat_template, eot_tokens: [x]}]", LOCAL
    )
    assert config.lane["options"] == {
        "type": "chat_template",
        "misplaced": {"train_on_eos": "none", "eot_tokens": ["x"]},
    }
    assert "ignores train_on_eos here" in config.summary
    assert "ignores eot_tokens here" in config.summary


def test_axolotl_adds_its_named_tokens_in_a_fixed_order_and_none_is_normalized():
    text = "base_model: a/b\ntokens: [T]\nspecial_tokens: {additional_special_tokens: [A], pad_token: P, eos_token: E}"
    added = read_config(text, LOCAL).lane["overrides"]["added_tokens"]
    assert [(token["content"], token["normalized"]) for token in added] == [(text, False) for text in "EPTA"]


def test_a_named_axolotl_template_comes_from_an_installed_axolotl_which_is_not_imported(tmp_path, monkeypatch):
    templates = tmp_path / "axolotl/utils/chat_templates/templates"
    templates.mkdir(parents=True)
    (templates / "llama3.jinja").write_text("{{ messages }}")
    (tmp_path / "axolotl/__init__.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    assert read_config("base_model: a/b\nchat_template: llama3", LOCAL).lane["template"] == "{{ messages }}"


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("template: chatml\ntokenized_path: saved", "tokenized_path"),
        ("sequence_len: 99\nprocessor_type: AutoProcessor", "processor_type"),
        ("max_length: 99\nchat_template_path: org/model", "chat_template_path"),
        ("template: chatml\nmask_histroy: true", "mask_histroy"),
        ("sequence_len: 99\nmax_seq_length: 9", "max_seq_length"),
        ("sequence_len: 99\nchat_template: llama4", "llama4"),
        ("sequence_len: 99\ntokenizer_type: LlamaTokenizer", "tokenizer_type"),
        ("trl sft --response_template '### A:'", "response_template"),
    ],
)
def test_a_key_that_is_not_modelled_is_a_finding(text, key):
    lane = inspector.inspect(chat("Hi", "Yo"), read_config(text, LOCAL).lane).to_dict()["lanes"][0]
    assert [key in finding["message"] for finding in lane["findings"] if finding["rule"] == "input-unread"] == [True]


@pytest.mark.parametrize(
    ("text", "name", "command"),
    [
        ("swift sft --model a/b \\\n  --template qwen", "ms-swift", "swift sft --model a/b --template qwen"),
        ("pip install peft trl\nswift rlhf --model a/b", "ms-swift", "bash mine"),
        ("model: a/b\ntemplate: qwen\ntuner_type: lora", "ms-swift", "swift sft mine"),
        ("GPUS=2 tune run lora --config llama3/8B", "torchtune", "env GPUS=2 tune run lora --config llama3/8B"),
        ("tokenizer: {_component_: a}\npacking: true", "torchtune", "tune run RECIPE --config mine"),
        ("python3 -m verl.trainer.main_ppo data.max_length=9", "verl", "python3 -m verl.trainer.main_ppo"),
        ("deepspeed --module openrlhf.cli.train_sft --dataset a", "OpenRLHF", "deepspeed --module openrlhf"),
        ("xtuner train qlora.py", "XTuner", "xtuner train qlora.py"),
        ("from xtuner.model import SupervisedFinetune\nmax_length = 9", "XTuner", "YOUR"),
        ("checkpoint_dir: a\ntrain: {max_seq_length: 9}", "LitGPT", "litgpt finetune --config mine"),
        ("exp_manager: {}\nmodel: {data: {}}", "NeMo", "YOUR"),
        ("model: {model_name: a}\ntraining: {trainer_type: TRL_SFT}", "Oumi", "oumi train -c mine"),
        ("task: llm-sft\nbase_model: a/b\nparams: {}", "AutoTrain", "autotrain --config mine"),
        ("python run_clm.py --model_name_or_path a/b", "transformers", "python run_clm.py"),
        ("python train.py --model_name_or_path a/b --max_length 9", "which trainer", "python train.py"),
        ("python tune_it.py --base_model a/b --cutoff_len 9 --train_on_inputs", "which trainer", "python tune_it.py"),
        ("model_name: a/b\nmax_length: 9", "which trainer", "YOUR"),
        ("trl rloo --num_generations 2", "rloo", "trl rloo"),
        ("python examples/scripts/orpo.py --beta 0.1", "orpo", "python examples/scripts/orpo.py"),
        ("model_name_or_path: a/b\nbeta: 0.1", "ORPO", "python YOUR_SCRIPT.py --config mine"),
        ("model_name_or_path: a/b\nbeta: 2\nloss_type: simpo", "SimPO", "python"),
        ("base_model: a/b\nrl: orpo", "orpo", "axolotl train mine"),
    ],
)
def test_a_trainer_or_method_with_no_recipe_is_named_with_the_run_that_would_tell(text, name, command):
    with pytest.raises(InspectorError) as refusal:
        read_config(text, LOCAL, file="mine")
    assert name in str(refusal.value)
    assert f"inspector run --no-weights -- {command}" in str(refusal.value)


@pytest.mark.parametrize(
    "text", ["mlx_lm.lora --model a/b --train", "model: a/b\nmax_seq_length: 9\nmask_prompt: true"]
)
def test_a_trainer_without_pytorch_is_not_promised_a_measurement(text):
    with pytest.raises(InspectorError, match=r"mlx-lm.*only PyTorch"):
        read_config(text, LOCAL)


@pytest.mark.parametrize(
    ("keys", "recipe", "stage", "note"),
    [
        ("beta: 0.04\nmax_completion_length: 9\nnum_generations: 4", "trl", "grpo", "RLOO"),
        ("use_vllm: true\nmax_prompt_length: 9", "trl@0.19.1", "grpo", "RLOO"),
    ],
)
def test_a_trl_config_that_names_no_method_says_what_it_was_taken_for(keys, recipe, stage, note):
    config = read_config(f"model_name_or_path: a/b\n{keys}", LOCAL)
    assert (config.lane["recipe"], config.lane["options"]["stage"]) == (recipe, stage)
    assert note in config.summary


def test_a_recipe_of_the_alignment_handbook_brings_its_template_and_an_old_trl():
    text = 'model_name_or_path: a/b\ntokenizer_name_or_path: a/c\nmax_seq_length: 9\nchat_template: "{{ messages }}"'
    lane = {"recipe": "trl@0.19.1", "tokenizer": "a/c", "max_length": 9, "template": "{{ messages }}"}
    assert read_config(text, LOCAL).lane == lane


def test_a_trl_config_and_its_command_name_the_stage():
    text = "model_name_or_path: gpt2\nmodel_revision: main\nmax_length: 256\nassistant_only_loss: true\nbf16: true"
    lane = {"recipe": "trl", "tokenizer": "gpt2@main", "max_length": 256, "options": {"assistant_only_loss": True}}
    assert read_config(text, LOCAL).lane == lane
    assert read_config("trl reward --max-length 9", LOCAL).lane["options"] == {"stage": "reward"}


@pytest.mark.parametrize(
    "model", ["/data/Qwen2-7B", "./qwen", "saves/qwen", "a/b/c", "D:\\models\\qwen", "saves\\qwen", "$UNSET"]
)
def test_a_model_path_that_is_not_here_is_not_taken_for_a_hub_id(model):
    config = read_config(f"llamafactory-cli train --model_name_or_path {model} --template qwen", LOCAL)
    assert (config.missing_model, config.lane.get("tokenizer")) == (model, None)


def test_a_public_server_does_not_tell_which_paths_exist(tmp_path):
    (tmp_path / "dataset_info.json").write_text('{"mine": {"file_name": "mine.json"}}')
    text = f"model_name_or_path: {tmp_path}\ndataset: mine\ndataset_dir: {tmp_path}"
    assert read_config(text, LOCAL).lane["options"] == {
        "dataset_info": f"{tmp_path}/dataset_info.json",
        "dataset": "mine",
    }
    public = read_config(text, Access(PUBLIC))
    assert (public.lane, public.missing_model) == ({"recipe": "llama-factory"}, str(tmp_path))


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("", "is empty"),
        ("template: [qwen", "not valid YAML"),
        ("just words", "not a trainer config"),
        ("learning_rate: 1", "which trainer"),
        ("template: qwen\nstage: ppo", "ppo, which is not modelled"),
        ("template: qwen\ncutoff_len: long", "cutoff_len must be a whole number"),
        ("template: qwen\nmask_history: 3", "mask_history"),
        ("base_model: a/b\ndatasets: [{type: sharegpt}]", "sharegpt is not modelled"),
        pytest.param("lmf train --cutoff_len " + "9" * 5000, "cutoff_len must be", id="long-number"),
        ("template: !!bool 3", "not valid YAML"),
        ("model: Qwen/Qwen3-4B\ntemplate: qwen3", "v1 trainer"),
        ("template: &again [*again]", "expands"),
        ("llamafactory-cli train --template 'qwen", "no closing quotation"),
    ],
)
def test_a_config_that_cannot_be_used_says_why(text, advice):
    with pytest.raises(InspectorError, match=re.escape(advice)):
        read_config(text, LOCAL)


KEYS = st.sampled_from(
    [
        "model_name_or_path",
        "base_model",
        "model_revision",
        "template",
        "stage",
        "rl",
        "reward_model",
        "cutoff_len",
        "sequence_len",
        "max_length",
        "max_seq_length",
        "dataset",
        "dataset_dir",
        "datasets",
        "type",
        "path",
        "data_files",
        "tokens",
        "add_tokens",
        "special_tokens",
        "eos_token",
        "roles",
        "additional_special_tokens",
        "chat_template",
        "chat_template_jinja",
        "chat_template_path",
        "chat_template_kwargs",
        "packing",
        "beta",
        "message_field_role",
        "train_on_eos",
        "pad_token",
        "dataset_kwargs",
        "no_packing",
        "config",
    ]
)
WORDS = st.sampled_from(["", "qwen", "dpo", "a/b", "~nobody/a.yaml", ".", "\0", "\ud800", "²", "9" * 5000, "{{", "$A"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.dates() | st.binary(max_size=2) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS | st.integers(), inner, max_size=3),
    max_leaves=5,
)
DOCUMENTS = st.builds(
    lambda telling, values: yaml.safe_dump({**telling, **values}),
    st.sampled_from([{"sequence_len": 9}, {"cutoff_len": 9}, {"max_length": 9}]),
    st.dictionaries(KEYS, VALUES, max_size=3),
)
SYNTAX = st.sampled_from([*"'\"\\\n#=[{-*&", " ", ": ", "!!int ", "!!set ", "A=", "trl ", "lmf train ", "axolotl "])
SCRAPS = st.lists(KEYS | KEYS.map(" --{} ".format) | WORDS | SYNTAX | st.text(max_size=2), max_size=12).map("".join)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(DOCUMENTS | SCRAPS, st.booleans())
def test_any_text_gives_a_lane_or_an_error_meant_for_the_user(text, is_public):
    try:
        config = read_config(text, Access(PUBLIC) if is_public else Access(), data_file="a/b")
    except InspectorError:
        return
    assert config.applied_to(Lane()).recipe == config.lane["recipe"]
    assert config.trainer in config.summary


def test_the_command_line_asks_for_a_tokenizer_and_lets_flags_win(tmp_path, capsys):
    (tmp_path / "row.json").write_text(json.dumps(chat("Hi", "Yo")))
    (tmp_path / "sft.yaml").write_text("model_name_or_path: /no/model\ntemplate: chatml\ncutoff_len: 99\nlr: 1")
    command = ["show", str(tmp_path / "row.json"), "--config", str(tmp_path / "sft.yaml"), "--json"]
    assert main(command) == 2
    assert "Give its tokenizer with -t" in capsys.readouterr().err
    main([*command, "-t", "builtin", "--max-length", "50", "--recipe", "llama-factory", "--recipe", "trl"])
    printed = capsys.readouterr()
    assert "Used model_name_or_path, template and cutoff_len." in printed.err
    assert json.loads(printed.out)["case"]["lanes"] == [
        {"tokenizer": "builtin", "recipe": "llama-factory@0.9.5", "max_length": 50, "options": {"template": "chatml"}},
        {"tokenizer": "builtin", "recipe": "trl@1.20.0", "max_length": 50},
    ]


def test_check_does_not_blame_a_setting_for_the_shape_of_its_own_probes(capsys):
    main(["check", "builtin", "--json", "--config", "trl sft --completion_only_loss true"])
    assert "setting-ignored" not in [finding["rule"] for finding in json.loads(capsys.readouterr().out)["findings"]]


def test_a_command_can_be_typed_as_the_config_and_check_sets_its_data_settings_aside(capsys):
    main(["check", "builtin", "--json", "--config", "llamafactory-cli train --stage rm --template alpaca"])
    assert "template-mismatch" in [finding["rule"] for finding in json.loads(capsys.readouterr().out)["findings"]]
