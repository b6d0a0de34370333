"""Each real chat template as a model's folder, under each trainer as people usually set it up."""

import json
import re
import shutil
from pathlib import Path

import inspector
from inspector import recipes
from inspector.core.access import LOCAL
from inspector.core.case import Lane
from inspector.templates.lane_tokenizer import LaneTokenizer
from tests.real_templates import as_transformers, lane_for
from tests.support import chat

BUILTIN = Path(inspector.__file__).parent / "engines" / "builtin"
TRAINERS = ("trl", "llama-factory", "axolotl", "unsloth")
ROWS = {
    "one turn": chat("What is the capital of Peru?", "Lima."),
    "two turns": chat("Name a knot.", "A bowline.", "And another?", "A reef knot."),
}


def template_text(path):
    source = path.read_text(encoding="utf-8")
    # That collection's README says to take the indentation and line breaks out before use.
    return source.replace("    ", "").replace("\n", "") if path.parent.name == "chujiezheng" else source


def _markers_after(reply, text, markers):
    found = re.findall("|".join(map(re.escape, [*markers, "</s>"])), text.rpartition(reply)[2])
    return [marker for marker in found if not re.search(r"(?i)response|answer|\|(close|sep)\|", marker)]


def model_folder(path, folder):
    """The built-in vocabulary, with the markers, start token and stop ids that the template's own model would have."""
    source = template_text(path)
    markers = [token["content"] for token in lane_for(path)["overrides"]["added_tokens"]]
    text = as_transformers(source, ROWS["two turns"], False) or ""
    ending = _markers_after("A reef knot.", text, markers)
    stops = ending[:1] or _markers_after("A bowline.", text, markers)[:1]
    is_closer = ending and "</s>" not in ending and not re.search(r"(?i)\|user", ending[0])
    config = json.loads((BUILTIN / "tokenizer_config.json").read_bytes())
    ids = {token["content"]: int(number) for number, token in config["added_tokens_decoder"].items()}
    size = len((BUILTIN / "vocabs.txt").read_bytes().splitlines())
    ids |= {marker: size + at for at, marker in enumerate(marker for marker in markers if marker not in ids)}
    is_tag = re.compile("(?i)think|tool|function").search
    config["added_tokens_decoder"] = {at: {"content": text, "special": not is_tag(text)} for text, at in ids.items()}
    config |= {"add_bos_token": text.lstrip().startswith("<s>"), "eos_token": ending[0] if is_closer else "</s>"}
    folder.mkdir(parents=True)
    shutil.copy(BUILTIN / "vocabs.txt", folder)
    (folder / "chat_template.jinja").write_text(source, encoding="utf-8")
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [*map(ids.get, stops), 2]}))
    return str(folder)


def alarms(folder):
    """By trainer: the errors and warnings on the healthy rows, as their JSON."""
    tokenizer = LaneTokenizer(Lane(tokenizer=folder), LOCAL)
    found = {}
    for trainer in TRAINERS:
        lane = {"tokenizer": folder, "recipe": trainer, "options": dict(recipes.find(trainer).usual_options(tokenizer))}
        lane["max_length"] = 8192  # The small vocabulary needs many more tokens for a default system prompt.
        lanes = [inspector.inspect(row, lane).to_dict()["lanes"][0] for row in ROWS.values()]
        assert [lane["error"] for lane in lanes] == [None] * len(ROWS)
        found[trainer] = [finding for lane in lanes for finding in lane["findings"] if finding["severity"] != "note"]
    return found
