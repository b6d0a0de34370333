"""Measures each way to update weights without an optimizer's step. Argument: the saved run to write."""

import copy
import io
import os
import shutil
import sys
import tempfile
from os import remove
from pathlib import Path

import inspector_probe
import tiny
import torch
from safetensors.torch import save_file

tokenizer = tiny.tokenizer()
batch = tiny.batch(tokenizer)
nodes = []


@torch.no_grad()
def in_place(weight):
    weight -= 0.1 * weight.grad + 0.1


def by_assignment(weight):
    weight.data = weight.data - 0.1 * weight.grad - 0.1


@torch.no_grad()
def in_a_list(weight):
    torch._foreach_mul_([weight], 0.9)


def after_accumulation(update):
    return lambda weight: weight.register_post_accumulate_grad_hook(update)


def on_gradient(weight):
    weight.register_hook(lambda gradient: (weight.data.view(-1).copy_(gradient.flatten()), gradient)[1])


def on_node(weight):
    nodes.append(weight.view_as(weight).grad_fn.next_functions[0][0])
    nodes[-1].register_hook(lambda *_: in_place(weight))


def train(model):
    for _ in range(3):
        model(**batch).loss.backward()
        for weight in model.parameters():
            weight.data.mul_(0.99)


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.parameters())


def functions():
    return [open, io.open, os.stat, remove, shutil.os.scandir, torch._C.PyTorchFileWriter, tempfile.gettempdir()]


for attach in (*map(after_accumulation, (in_place, by_assignment, in_a_list)), on_gradient, on_node):
    model = tiny.llama(len(tokenizer))
    before, unpatched = copy.deepcopy(model), functions()
    for weight in model.parameters():
        attach(weight)
    with inspector_probe.measure(sys.argv[1], steps=3, tokenizer=tokenizer):
        remove("out/log.txt")  # noqa: PTH107 (imported by name before the block)
        save_file(model.state_dict(), "out/best.pt")
        assert [path.name for path in Path("out").iterdir()] == ["best.pt"]
        train(model)
    assert torch.equal(weights(model), weights(before)), attach
    assert functions() == unpatched
    model(**batch).loss.backward()
    assert not torch.equal(weights(model), weights(before)), attach
