"""What only a whole file shows. An audit reports it."""

from inspector.rules.rule import Explanation, Rule

# A healthy row can have these. A repair drops no row for them, and edits one only where that is their best fix.
OF_THE_SET_UP = frozenset(
    {"input-unread", "marker-split", "added-token-inside-word", "boundary-split", "phantom-space", "stray-special"}
    | {"assistant-mask-empty", "mask-leak", "mask-offset", "labels-shifted", "pad-trained", "missing-bos"}
    | {"missing-eos", "eos-masked", "pad-masks-eos", "stop-token-mismatch", "template-mismatch", "history-rewritten"}
    | {"generation-prompt-mismatch", "per-turn-mismatch", "retokenization-drift", "tokenizer-mismatch"}
    | {"added-token-renumbered", "untrained-token", "setting-ignored", "saved-truncation", "document-split"}
    | {"documents-attend"}
)

loader_misreads = Rule(
    "loader-misreads",
    lambda *_: (),
    Explanation(
        what="The trainer's file loader stops on the file, or hands the trainer another value than the row has.",
        why="`datasets` gives each column one type and each row every column. A CSV cell `None` becomes a missing "
        "value, `007` becomes 7 and a column of dates becomes timestamps. The trainer then stops, or trains on "
        "something else.",
        fine="The recipe is a generic one, or the trainer never reads the column. Your own script passes the loader "
        "the file's separator, encoding or types.",
        fix="Write a file that loads as you mean it, with `inspector audit --repair FILE.jsonl`.",
        example={"prompt": "The day after 4 March 2021:\n", "completion": "2021-03-05"},
        lane={"recipe": "trl"},
        needs_dataset=True,
        sample_file="dates.jsonl",
    ),
)
