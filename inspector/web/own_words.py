"""Where a message names a flag of the command, the page names its own control."""

import re

_READING = "under “Encoding, stage and sampling”"
_MAPPING = "under “Columns and roles”"
_LANE = "under Tokenizer"

CONTROLS = {
    " with --template": " under Chat template",
    " as the chat template (--template)": " under Chat template",
    "upload it on the page, or name it with -t": f"drop its files here, or name it {_LANE}",
    "Give the run's own with -t": f"Give the run's own {_LANE}",
    "that tokenizer with -t": f"that tokenizer {_LANE}",
    "If that is wrong, give -t": f"If that is wrong, give yours {_LANE}",
    "Add -t with your model's folder": f"Give your model's folder {_LANE}",
    "from which only `check --weights` reads weights": "from which only the Tokenizer tab's check reads weights",
    "`check --weights` fetches them": "“Check the weights too” fetches them",
    "Without --weights, the rest is checked": "The rest can be checked without them",
    " with `--serving`": " under Serving",
    "with --serving or in the page's Serving field": "under Serving",
    "Name one with --serving-model": "Name one under “Model on that server”",
    "with `inspector audit --repair FILE.jsonl`": "with Repair on the Dataset tab",
    "--repair writes the file so": "Repair, on the Dataset tab, writes the file so",
    "--repair FILE.jsonl writes it": "Repair, with “Write JSON Lines”, writes it",
    "as --drop-unrepaired does": "as “Leave out rows that cannot be repaired” does",
    "Name its encoding, as in --encoding cp1252 or --encoding gb18030": f"Name its encoding {_READING}, such as cp1252",
    "name it with --encoding": f"name it {_READING}",
    "Leave out --dtype": f"Leave the type of the ids open, {_READING}",
    "or of another --dtype": f"or its ids are of another type, which you choose {_READING}",
    "that it was written with: --dtype": f"that it was written with {_READING}:",
    "or map with --column": f"or map the columns {_MAPPING}",
}
# As a message reads, and as `prose` writes it in HTML.
_WRITTEN = {
    spelling: control
    for flags, control in CONTROLS.items()
    for spelling in (flags, re.sub("`(.+?)`", r"<code><bdi>\1</bdi></code>", flags).replace("'", "&#x27;"))
}
_FLAGS = re.compile("|".join(map(re.escape, _WRITTEN)))
_COLUMNS = re.compile(r"Map them, as in --column \S+ --column [^\s.]+")


def in_own_words(text: str) -> str:
    return _COLUMNS.sub(f"Map them {_MAPPING}", _FLAGS.sub(lambda found: _WRITTEN[found[0]], text))
