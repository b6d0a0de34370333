"""Ids as trainers print them. Each layout follows the trainer's own print statement and log format."""

import pytest

from inspector import InspectorError
from inspector.inputs.pasted import read_pasted

IDS, LABELS, OTHER = [1, 78, 111, 2], [-100, -100, 111, 2], [1, 38, 2]
ROW = {"input_ids": IDS, "labels": LABELS}
STAMP = "[2026-01-05 10:00:00,000] [INFO] [axolotl.utils.tokenization.check_example_labels:44] [PID:7] [RANK:0] "


def pairs(ids, labels, colour="", reset=""):
    tokens = (f"{colour}(1, {reset}{colour}({label}, {token}){reset}" for token, label in zip(ids, labels, strict=True))
    return f"{STAMP}{' '.join(tokens)}\n{STAMP}\n\n\n\n{STAMP}Total input len: {len(ids)}\n{STAMP}Count of labels: 2\n"


LLAMA_FACTORY = (
    f"training example:\ninput_ids:\n{IDS}\ninputs:\n```py\nx = [1, 2]\n```\nlabel_ids:\n{LABELS}\nlabels:\n[3, 4]\n"
)
SWIFT = f"[INFO:swift] [INPUT_IDS] {IDS}\n[INFO:swift] [INPUT] [5] Hi\n"
SWIFT += f"[INFO:swift] [LABELS_IDS] {LABELS}\n[INFO:swift] [LABELS] [-100 * 2]i\n"
PRINTS = {
    "llama-factory": LLAMA_FACTORY,
    "ms-swift": SWIFT,
    "axolotl": pairs(IDS, LABELS),
    "axolotl in colour": pairs(IDS, LABELS, "\x1b[31m", "\x1b[0m"),
    "indexed": f'batch["input_ids"][0] = tensor({IDS})\nbatch["labels"][0] = tensor({LABELS}, device=\'cuda:0\')',
    "two tensors": f"tensor({IDS}, device='cuda:0')\ntensor({LABELS}, device='cuda:0')",
    "wrapped": "{'input_ids': tensor([1, 78,\n    111, 2]),\n 'labels': tensor([-100, -100,\n    111, 2])}",
    "numpy": "input_ids [  1  78 111   2]\nlabels [-100 -100  111    2]",
}
PREFIXES = ["", "[rank0]: ", "[default3]:", "\x1b[36m(WorkerDict pid=41, ip=10.0.0.2)\x1b[0m ", " 0: ", "train-1  | "]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize("name", PRINTS)
def test_a_printout_is_read_under_any_launcher(name, prefix, ending):
    assert read_pasted("".join(prefix + line + ending for line in PRINTS[name].splitlines())) == ROW


@pytest.mark.parametrize("printed", [LLAMA_FACTORY, SWIFT, pairs(IDS, LABELS), f"[rank0]: {ROW}\n"])
def test_what_every_process_prints_is_one_example(printed):
    assert read_pasted(printed * 2) == ROW


def test_several_examples_are_the_rows_of_a_batch():
    both = {"input_ids": [IDS, OTHER], "labels": [LABELS, OTHER]}
    assert read_pasted(pairs(IDS, LABELS) + pairs(OTHER, OTHER)) == both
    assert read_pasted(f"{LLAMA_FACTORY}eval example:\ninput_ids:\n{OTHER}\nlabel_ids:\n{OTHER}\n") == both
    assert read_pasted(str([ROW, {"input_ids": OTHER, "labels": OTHER}])) == both


def test_a_pair_keeps_its_sides():
    printed = "".join(
        f"[INFO:swift] [{side}_INPUT_IDS] {IDS}\n[INFO:swift] [{side}_LABELS_IDS] {LABELS}\n"
        for side in ("CHOSEN", "REJECTED")
    )
    assert read_pasted(printed) == {f"{side}_{key}": ROW[key] for side in ("chosen", "rejected") for key in ROW}


def test_torchtune_prints_a_mask_and_numpy_labels():
    mask = [True, True, False, False]
    labels = ", ".join(f"np.int64({label})" for label in LABELS)
    assert read_pasted(f"({IDS}, {mask})") == read_pasted(f"{IDS}\n{mask}") == {"tokens": IDS, "mask": mask}
    assert read_pasted(f"{{'tokens': {IDS}, 'labels': [{labels}]}}") == {"tokens": IDS, "labels": LABELS}


def test_pixels_may_be_printed_with_gaps():
    pixels = "tensor([[0.1, ..., -0.3]], grad_fn=<AddBackward0>)"
    assert read_pasted(f"{{'input_ids': {IDS}, 'pixel_values': {pixels}}}") == {"input_ids": IDS, "pixel_values": "…"}


def test_a_list_of_no_known_meaning_is_kept_so_that_it_is_reported():
    assert read_pasted(f"input_ids: {IDS}\nkeep: [0, 0, 1, 1]") == {"input_ids": IDS, "keep": [0, 0, 1, 1]}


@pytest.mark.parametrize(
    ("printed", "advice"),
    [
        (f"input_ids: {IDS}\nlabels: [-100, -1", "Paste all"),
        (f"input_ids: {IDS}\nlabels: tensor([-100, ..., 2])", "Print them in full"),
        (pairs(IDS, LABELS).replace("(-100, 1)", ""), "Paste all"),
        (f"{LLAMA_FACTORY}input_ids:\n{OTHER}", "whole examples"),
        (f"{STAMP}INPUT PROMPT: Hi(78)\n{STAMP}CHOSEN RESPONSE: Yo(9)", "inspector run"),
    ],
)
def test_a_printout_that_is_incomplete_is_refused(printed, advice):
    with pytest.raises(InspectorError, match=advice):
        read_pasted(printed)
