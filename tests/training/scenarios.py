"""Many ways to train, each measured by the probe's notebook form. One process runs all, since imports take longest.

Arguments: a folder, and names to run only those. Each scenario leaves NAME.json, the saved run, and NAME.truth.json,
what its own code meant to do.
"""

# ruff: noqa: B905 (it also runs on Python 3.9)
import copy
import json
import os
import random
import sys
import traceback
from functools import partial, update_wrapper
from importlib import import_module
from pathlib import Path

import asking
import heads
import inspector_probe
import peft
import tiny
import torch
import transformers
import trl
from datasets import Dataset
from torch.nn.functional import cross_entropy, kl_div

FOLDER = Path(sys.argv[1])
SOURCE = str(FOLDER / "model")
tokenizer = tiny.tokenizer()
tokenizer.save_pretrained(SOURCE)
tiny.llama(len(tokenizer)).save_pretrained(SOURCE)
SCENARIOS = []


def scenario(function):
    SCENARIOS.append(function)


def load():
    return transformers.AutoModelForCausalLM.from_pretrained(SOURCE).train()


def targets(labels):
    return {"trained": sorted(label for label in labels.flatten().tolist() if label != -100)}


def inputs():
    batch = tiny.batch(tokenizer)
    return batch, batch.pop("labels")


def shifted(logits, labels, **options):
    return cross_entropy(logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten(), **options)


def settings(kind=transformers.TrainingArguments, **changes):
    usual = {"use_cpu": True, "bf16": False, "report_to": "none", "disable_tqdm": True}
    return kind(str(FOLDER / "out"), **{"per_device_train_batch_size": 4, **usual, **changes})


def trainer(model, kind=transformers.Trainer, held=tokenizer, **changes):
    data = Dataset.from_list(tiny.rows(held))
    return kind(model, settings(**changes), transformers.DataCollatorForSeq2Seq(held), data, eval_dataset=data)


def fitted():
    """Sure of its replies, as a real model is of some tokens."""
    model, batch = load(), tiny.batch(tokenizer)
    optimizer = torch.optim.AdamW(model.parameters(), 0.03)
    for _ in range(60):
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return model


FITTED = fitted()
REPLIES = targets(tiny.batch(tokenizer)["labels"])


def loop(name, loss, truth=REPLIES, start=load):
    """`loss` takes the model, the batch without its labels, and the labels."""

    def run(measure):
        model = start()
        optimizer = torch.optim.AdamW(model.parameters())
        with measure():
            for batch in torch.utils.data.DataLoader([tiny.batch(tokenizer)] * 5, batch_size=None):
                labels = batch.pop("labels")
                loss(model, batch, labels).backward()
                optimizer.step()
        return truth

    run.__name__ = name
    scenario(run)


def fused(model, batch, labels):
    return shifted(model.model(**batch).last_hidden_state @ model.lm_head.weight.T, labels)


def on_all_tokens(model, batch, labels):
    return shifted(model(**batch).logits, batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100))


def with_z_loss(model, batch, labels):
    logits = model(**batch).logits
    return shifted(logits, labels) + 1e-4 * logits.logsumexp(-1).square().mean()


def with_row_weights(model, batch, labels):
    losses = shifted(model(**batch).logits, labels, reduction="none").view(4, -1)
    return (losses * torch.tensor([1.0, 0.0, 0.5, 1.0])[:, None]).sum()


def with_unshifted_mask(model, batch, labels):
    losses = shifted(model(**batch).logits, batch["input_ids"], reduction="none")
    return (losses * (labels[:, :-1] != -100).flatten()).sum()


def shifting_by_itself(model, batch, labels):
    logits = model(batch["input_ids"][:, :-1], batch["attention_mask"][:, :-1]).logits
    return cross_entropy(logits.flatten(0, 1), labels[:, 1:].flatten())


def distilling(model, batch, labels):
    teacher, kept = FITTED(**batch).logits.detach()[:, :-1] / 4, labels[:, 1:] != -100
    return kl_div(model(**batch).logits[:, :-1][kept].log_softmax(-1), teacher[kept].softmax(-1), reduction="sum")


def shifting_twice(model, batch, labels):
    return model(batch["input_ids"][:, :-1], batch["attention_mask"][:, :-1], labels=labels[:, 1:]).loss


def only_the_head():
    model = load().requires_grad_(False)
    model.lm_head.requires_grad_()
    return model


def sure():
    return copy.deepcopy(FITTED)


def plain(model, batch, labels):
    return model(**batch, labels=labels).loss


loop("plain", plain)
loop("sure", plain, start=sure)
loop("fused", fused)
loop("sure_fused", fused, start=sure)
loop("only_the_head", plain, start=only_the_head)
loop("tuples", lambda model, batch, labels: model(**batch, labels=labels, return_dict=False)[0])
loop("smoothed", lambda model, batch, labels: shifted(model(**batch).logits, labels, label_smoothing=0.1), start=sure)
loop("distilling", distilling)
loop("shifting_by_itself", shifting_by_itself)
loop("sure_shifting_by_itself", shifting_by_itself, start=sure)
loop("with_z_loss", with_z_loss)
loop("with_row_weights", with_row_weights, targets(tiny.batch(tokenizer)["labels"][[0, 2, 3]]))
loop("half", plain, start=lambda: sure().half())
loop("on_all_tokens", on_all_tokens, {})
loop("with_unshifted_mask", with_unshifted_mask, {})
loop("shifting_twice", shifting_twice, {})
loop("sure_shifting_twice", shifting_twice, {}, start=sure)
loop("fused_shifting_twice", lambda model, batch, labels: fused(model, batch, labels.roll(-1, 1)), {})
loop("not_finite", lambda model, batch, labels: plain(model, batch, labels) * float("nan"), {})
loop("not_shifting", lambda model, batch, labels: cross_entropy(model(**batch).logits.mT, labels), {})
loop(
    "from_embeddings",
    lambda model, batch, labels: (
        model(
            inputs_embeds=model.get_input_embeddings()(batch["input_ids"]),
            attention_mask=batch["attention_mask"],
            labels=labels,
        ).loss
    ),
)


def also_two_ahead(model, batch, labels):
    hidden = model.model(**batch).last_hidden_state
    first, second = model.lm_head(hidden), model.lm_head(hidden.tanh())
    return shifted(first, labels) + 0.3 * shifted(second[:, :-1], labels[:, 1:])


def beside_an_unused_kernel(model, batch, labels):
    sys.modules.setdefault("cut_cross_entropy", sys)
    return shifted(model(**batch).logits, labels.masked_fill(labels == 2, -100))


def through_a_replica(model, batch, labels):
    """As DataParallel does on each GPU."""
    if torch.cuda.is_available():
        return torch.nn.DataParallel(model.cuda(), [0, 0])(**batch, labels=labels).loss.mean()
    copies = {part: part._replicate_for_data_parallel() for part in model.modules()}
    for part, replica in copies.items():
        replica._modules.update({name: copies[child] for name, child in part._modules.items()})
        vars(replica).update({name: it if it is None else it * 1 for name, it in part._parameters.items()})
    return copies[model](**batch, labels=labels).loss


loop("also_two_ahead", also_two_ahead)
loop("beside_an_unused_kernel", beside_an_unused_kernel, {})


def unnamed(name, loss, truth):
    def run(measure):
        model, batch = load(), tiny.batch(tokenizer)
        rows = torch.utils.data.TensorDataset(batch["input_ids"], batch["attention_mask"], batch["labels"] != -100)
        with measure():
            for ids, attention, is_reply in torch.utils.data.DataLoader(rows, batch_size=4):
                loss(model(ids, attention).logits, ids, is_reply).backward()
        return truth

    run.__name__ = name
    scenario(run)


unnamed("unnamed_mask_used", lambda logits, ids, mask: shifted(logits, ids.masked_fill(~mask, -100)), REPLIES)
unnamed("unnamed_mask_unused", lambda logits, ids, mask: shifted(logits, ids), {})


@scenario
def in_chunks(measure):
    model, (batch, labels) = load(), inputs()
    with measure():
        hidden = model.model(**batch).last_hidden_state
        loose = hidden.detach().requires_grad_()
        for states, part in zip(loose[:, :-1].chunk(3, 1), labels[:, 1:].chunk(3, 1)):
            cross_entropy(model.lm_head(states).mT, part, reduction="sum").backward()
        hidden.backward(loose.grad)
    return REPLIES


@scenario
def with_z_loss_and_no_labels(measure):
    with measure():
        with_z_loss(load(), *inputs()).backward()
    return {}


@scenario
def slow_tokenizer(measure):
    """transformers 4 has a class in Python for these files, and transformers 5 a fast one."""
    files = tokenizer.backend_tokenizer.model.save(str(FOLDER))
    held = transformers.GPT2Tokenizer(*files, pad_token="<pad>", eos_token="<|im_end|>", unk_token=None, bos_token=None)
    held.add_special_tokens({"additional_special_tokens": ["<|im_start|>"]})
    held.chat_template = tiny.TEMPLATE
    with measure(tokenizer=held):
        load()(**tiny.batch(held)).loss.backward()
    return REPLIES


@scenario
def own_model(measure):
    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.places = torch.nn.Embedding(len(tokenizer), 16), torch.nn.Embedding(64, 16)
            self.body, self.out = torch.nn.GRU(16, 16, batch_first=True), torch.nn.Linear(16, len(tokenizer))

        def forward(self, idx):
            return self.out(self.body(self.words(idx) + self.places(torch.arange(idx.shape[1])))[0])

    model, (batch, labels) = Net(), inputs()
    with measure():
        shifted(model(batch["input_ids"]), labels).backward()
    return REPLIES


@scenario
def checkpointed_lora_after_evaluation(measure):
    model = peft.get_peft_model(load(), peft.LoraConfig(task_type="CAUSAL_LM", lora_dropout=0.1))
    model.enable_input_require_grads()
    run = trainer(
        model,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        gradient_checkpointing=True,
        gradient_checkpointing_kwargs={"use_reentrant": True},
        bf16=True,
        eval_on_start=True,
    )
    with measure(steps=2):
        run.train()
    return REPLIES


@scenario
def prompt_tuning(measure):
    model = peft.get_peft_model(load(), peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3))
    with measure():
        trainer(model).train()
    return REPLIES


@scenario
def trainer_ignoring_labels(measure):
    class Careless(transformers.Trainer):
        def compute_loss(self, model, inputs, **_):
            return on_all_tokens(model, inputs, inputs.pop("labels"))

    with measure():
        trainer(load(), Careless).train()
    return {}


def with_new_closer(name, adapt):
    def run(measure):
        held, model = transformers.AutoTokenizer.from_pretrained(SOURCE), load()
        held.add_special_tokens({"eos_token": "<|end|>"})
        held.chat_template = tiny.TEMPLATE.replace("<|im_end|>", "<|end|>")
        model.generation_config.eos_token_id = held.eos_token_id
        with measure():
            trainer(adapt(model, len(held)), held=held).train()
        return {}

    run.__name__ = name
    scenario(run)


def lora(**options):
    def adapt(model, size):
        model.resize_token_embeddings(size)
        return peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM", **options))

    return adapt


def with_masked_gradient(model, size):
    model.resize_token_embeddings(size)
    for table in (model.get_input_embeddings(), model.lm_head):
        table.weight.register_hook(lambda gradient: gradient * (torch.arange(size) >= size)[:, None])
    return model


with_new_closer("new_masked_by_hook", with_masked_gradient)
with_new_closer("new_frozen", lora())
with_new_closer("new_saved", lora(modules_to_save=["embed_tokens", "lm_head"]))
with_new_closer("new_input_only", lora(modules_to_save=["embed_tokens"]))
with_new_closer(
    "new_rows", lora(trainable_token_indices={"embed_tokens": [len(tokenizer)]}, modules_to_save=["lm_head"])
)
with_new_closer("new_other_rows", lora(trainable_token_indices=[7]))
with_new_closer("new_past_the_table", lambda model, size: model)


@scenario
def too_long(measure):
    config = transformers.GPT2Config(vocab_size=len(tokenizer), n_embd=16, n_head=2, n_layer=1, n_positions=16)
    config.eos_token_id = config.bos_token_id = 2
    with measure():
        transformers.GPT2LMHeadModel(config)(**tiny.batch(tokenizer)).loss.backward()
    return {}


def packed(name, mark):
    def run(measure):
        rows, model = tiny.rows(tokenizer), load()
        ids, labels = (torch.tensor([[it for row in rows for it in row[key]]]) for key in ("input_ids", "labels"))
        numbers = torch.tensor([at for at, row in enumerate(rows) for _ in row["labels"]])
        positions = torch.tensor([[at for row in rows for at in range(len(row["labels"]))]])
        marks = mark(numbers, positions)
        with measure():
            model(input_ids=ids, labels=labels, **marks).loss.backward()
        last = numbers == numbers.max()
        alone = model(input_ids=ids[:, last]).logits
        attends = not torch.allclose(model(input_ids=ids, **marks).logits[:, last], alone, atol=1e-4)
        return {**REPLIES, "attends": attends}

    run.__name__ = name
    scenario(run)


def square_mask(numbers, positions):
    sees = (numbers[:, None] == numbers).tril()
    return {"attention_mask": torch.where(sees, 0, torch.finfo().min)[None, None]}


packed("packed_by_positions", lambda numbers, positions: {"position_ids": positions, "use_cache": False})
packed("packed_with_cache", lambda numbers, positions: {"position_ids": positions, "use_cache": True})
packed("packed_by_square_mask", square_mask)


@scenario
def packed_and_padded(measure):
    """With the closer as padding, all of it attended to."""
    rows = tiny.rows(tokenizer)
    ids, labels = (
        [it for row in rows for it in row[key]] + [pad] * 5 for key, pad in (("input_ids", 2), ("labels", -100))
    )
    positions = [at for row in rows for at in range(len(row["labels"]))] + [0] * 5
    batch = {"input_ids": ids, "labels": labels, "position_ids": positions, "attention_mask": [1] * len(ids)}
    with measure():
        load()(**{key: torch.tensor([row]) for key, row in batch.items()}).loss.backward()
    return REPLIES


@scenario
def classifier(measure):
    model = tiny.llama(len(tokenizer), transformers.LlamaForSequenceClassification)
    with measure():
        model(**inputs()[0], labels=torch.tensor([0, 1, 1, 0])).loss.backward()
    return {"trained": []}


@scenario
def value_head(measure):
    model, head = load(), torch.nn.Linear(32, 1)
    with measure():
        head(model(**inputs()[0], output_hidden_states=True).hidden_states[-1]).square().mean().backward()
    return {"trained": []}


def bert(kind):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    return kind(transformers.BertConfig(vocab_size=len(tokenizer), **sizes))


@scenario
def masked_model(measure):
    torch.manual_seed(0)
    batch = transformers.DataCollatorForLanguageModeling(tokenizer, mlm_probability=0.5)(
        [tokenizer(" ".join(pair)) for pair in tiny.PAIRS]
    )
    with measure():
        bert(transformers.BertForMaskedLM)(**batch).loss.backward()
    return targets(batch["labels"])


@scenario
def tagger(measure):
    batch = tokenizer([ask for ask, _ in tiny.PAIRS], padding=True, return_tensors="pt")
    labels = torch.where(batch["attention_mask"] == 1, 1, -100)
    with measure():
        bert(transformers.BertForTokenClassification)(**batch, labels=labels).loss.backward()
    return {"trained": labels[labels != -100].tolist()}


@scenario
def encoder_decoder(measure):
    sizes = {
        f"{side}_{name}": 2 for side in ("encoder", "decoder") for name in ("layers", "attention_heads", "ffn_dim")
    }
    config = transformers.BartConfig(vocab_size=len(tokenizer), d_model=16, pad_token_id=0, bos_token_id=1, **sizes)
    rows = [tokenizer(ask + "<|im_end|>", text_target=reply + "<|im_end|>") for ask, reply in tiny.PAIRS]
    batch = transformers.DataCollatorForSeq2Seq(tokenizer)(rows)
    with measure():
        transformers.BartForConditionalGeneration(config)(**batch).loss.backward()
    return targets(batch["labels"])


def preferences(other):
    rows = [
        {"chosen": chat, "rejected": [chat[0], {**chat[1], "content": other(chat[1]["content"])}]}
        for chat in tiny.CHATS
    ]
    return Dataset.from_list(rows)


def reward(name, other):
    def run(measure):
        model = tiny.llama(len(tokenizer), transformers.LlamaForSequenceClassification, num_labels=1)
        run = trl.RewardTrainer(
            model, args=settings(trl.RewardConfig), train_dataset=preferences(other), processing_class=tokenizer
        )
        with measure():
            run.train()
        return {"trained": []}

    run.__name__ = name
    scenario(run)


reward("reward_model", lambda reply: "No idea.")
reward("reward_model_on_equal_pairs", lambda reply: reply)


def preference(name, method, data):
    def run(measure):
        owner = trl if hasattr(trl, f"{method}Trainer") else import_module(f"trl.experimental.{method.lower()}")
        config = settings(getattr(owner, f"{method}Config"))
        run = getattr(owner, f"{method}Trainer")(load(), args=config, train_dataset=data, processing_class=tokenizer)
        with measure():
            run.train()
        return {}

    run.__name__ = name
    scenario(run)


preference("odds_ratio", "ORPO", preferences(lambda reply: "No idea."))
preference(
    "unpaired",
    "KTO",
    Dataset.from_list([{"prompt": it[:1], "completion": it[1:], "label": at < 2} for at, it in enumerate(tiny.CHATS)]),
)


@scenario
def with_an_image(measure):
    held = tiny.tokenizer()
    held.add_special_tokens({"additional_special_tokens": ["<image>"]})
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
    vision = transformers.CLIPVisionConfig(image_size=8, patch_size=4, **sizes)
    config = transformers.LlavaConfig(
        vision_config=vision, text_config=tiny.llama(len(held)).config, image_token_index=len(held) - 1
    )
    row = tiny.rows(held)[0]
    ids, labels = (
        [*row[key][:3], *[it] * 4, *row[key][3:]] for key, it in (("input_ids", len(held) - 1), ("labels", -100))
    )
    batch = {"input_ids": torch.tensor([ids]), "labels": torch.tensor([labels]), "pixel_values": torch.ones(1, 3, 8, 8)}
    with measure(tokenizer=held):
        transformers.LlavaForConditionalGeneration(config)(**batch).loss.backward()
    return targets(batch["labels"])


def rollouts(name, score):
    def run(measure):
        config = settings(trl.GRPOConfig, num_generations=4, max_completion_length=150)
        data = Dataset.from_list([{"prompt": chat[:1]} for chat in tiny.CHATS])
        held = transformers.AutoTokenizer.from_pretrained(SOURCE, padding_side="left")
        run = trl.GRPOTrainer(SOURCE, reward_funcs=score, args=config, train_dataset=data, processing_class=held)
        with measure():
            run.train()
        return {}

    run.__name__ = name
    scenario(run)


rollouts("rollouts", lambda completions, **_: [float(at % 3) for at in range(len(completions))])
rollouts("rollouts_with_equal_rewards", lambda completions, **_: [0.0] * len(completions))


@scenario
def left_as_it_was(measure):
    """Training after a measurement gives the weights of training without one."""

    def state(model):
        modules = [(part.training, len(part._forward_hooks), "forward" in vars(part)) for part in model.modules()]
        patched = [torch.nn.Module.__call__, torch.autograd.backward, torch.save, transformers.Trainer.train]
        weights = [(weight.tolist(), weight.grad) for weight in model.parameters()]
        numbers = torch.get_rng_state().tolist(), random.getstate()
        return [modules, patched, weights, numbers, [*sys.meta_path], dict(os.environ)]

    changes = {"per_device_train_batch_size": 1, "neftune_noise_alpha": 5, "gradient_checkpointing": True, "bf16": True}
    changes |= {"save_steps": 1, "weight_decay": 0.1, "num_train_epochs": 1}
    measured, other = (trainer(load().eval(), **changes) for _ in range(2))
    before = state(measured.model)
    with measure(steps=3):
        measured.train()
    same = [one == two for one, two in zip(before, state(measured.model))]
    written = [path.name for path in (FOLDER / "out").iterdir()]
    for run in (measured, other):
        transformers.set_seed(0)
        run.train()
    return {"same": [*same, state(measured.model)[2] == state(other.model)[2]], "written": written}


@scenario
def updating_by_hand(measure):
    model, batch = load(), tiny.batch(tokenizer)
    before = copy.deepcopy(model.state_dict())
    optimizer = torch.optim.LBFGS(model.lm_head.parameters(), max_iter=1)

    def closure():
        (loss := model(**batch).loss).backward()
        return loss

    with measure(steps=10):
        for _ in range(3):
            optimizer.step(closure)
            for weight in model.model.parameters():
                weight.data -= weight.grad
        model.save_pretrained(FOLDER / "by-hand")
    is_same = all(torch.equal(before[name], weight) for name, weight in model.state_dict().items())
    return {"same": [is_same], "written": [path.name for path in FOLDER.glob("by-hand")]}


@scenario
def new_token_in_a_replica(measure):
    held, model = transformers.AutoTokenizer.from_pretrained(SOURCE), load()
    held.add_special_tokens({"eos_token": "<|end|>"})
    held.chat_template, model.generation_config.eos_token_id = tiny.TEMPLATE.replace("im_end", "end"), len(held) - 1
    with measure(tokenizer=held):
        model.resize_token_embeddings(len(held))
        batch = tiny.batch(held)
        through_a_replica(model, batch, batch.pop("labels")).backward()
    return {}


def asked(way, measure):
    with measure(tokenizer=tokenizer):
        way(SOURCE, tokenizer)
    return {}


def with_head(way, measure):
    way(str(FOLDER / "encoder"), measure)
    return {}


SCENARIOS[:0] = [update_wrapper(partial(asked, way), way) for way in asking.WAYS]
SCENARIOS += [update_wrapper(partial(with_head, way), way) for way in heads.WAYS]
for function in SCENARIOS:
    if sys.argv[2:] and function.__name__ not in sys.argv[2:]:
        continue
    try:
        truth = function(partial(inspector_probe.measure, FOLDER / f"{function.__name__}.json"))
    except Exception:
        truth = {"error": traceback.format_exc()}
    (FOLDER / f"{function.__name__}.truth.json").write_text(json.dumps(truth))
