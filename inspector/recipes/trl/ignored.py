"""Settings of `SFTConfig` that a release accepts, and then passes over."""

from collections.abc import Iterator

from inspector.core.batch import IgnoredSetting
from inspector.core.fix import Fix
from inspector.core.printable import listing, quote
from inspector.core.sequence import IGNORED
from inspector.recipes.common_fixes import option
from inspector.recipes.draft import Draft
from inspector.recipes.trl.options import UPDATE
from inspector.recipes.trl.rows import TrlRun


def discarded_mask(run: TrlRun) -> IgnoredSetting | None:
    """For packing and for Liger's kernels, the old release keeps only the column `input_ids`."""
    causes = [name for name in ("packing", "use_liger_kernel") if getattr(run.options, name)]
    if not (run.is_old and causes) or run.has_own_collator:
        return None
    name = "completion_only_loss" if "prompt" in run.row else "assistant_only_loss"
    message = (
        f"With {listing(causes)}, TRL 0.19.1 throws away the mask that {name} builds. The model is trained on the "
        "prompt as well as on the answer."
    )
    code = f"SFTConfig({', '.join(f'{cause}=False' for cause in causes)})"
    fixes = (option(f"turn {listing(causes)} off", code, **dict.fromkeys(causes)), UPDATE)
    return IgnoredSetting(name, message, f"Turn {listing(causes)} off, or update TRL.", True, fixes)


def passed_over(run: TrlRun, sequence: Draft) -> Iterator[IgnoredSetting]:
    options, row = run.options, run.row
    if (
        options.completion_only_loss
        and "prompt" not in row
        and not (options.assistant_only_loss or run.has_own_collator)
    ):
        yield _no_completion(sequence)
    if run.is_old and options.assistant_only_loss and "prompt" in row and _trains_other_roles(sequence):
        message = (
            "TRL 0.19.1 does not apply assistant_only_loss to a row with `prompt` and `completion`, so the model is "
            "also trained on turns that are not the assistant's."
        )
        yield IgnoredSetting(
            "assistant_only_loss", message, "Give the row as `messages`, or update TRL.", True, (UPDATE,)
        )
    if options.truncation_mode == "keep_end" and sequence.cut and (run.is_old or options.packing):
        cause = "This release's SFTTrainer" if run.is_old else "With packing, TRL"
        message = f"{cause} keeps the start of a long row whatever truncation_mode says, so the row loses its end."
        yield IgnoredSetting("truncation_mode", message, "Raise max_length, or shorten the row before TRL gets it.")
    column = options.dataset_text_field
    is_asked_for = "dataset_text_field" in options.model_fields_set and isinstance(row.get(column), str)
    if is_asked_for and row[column].strip() not in sequence.text:
        read = listing([quote(key) for key in ("prompt", "completion", "messages", "conversations") if key in row])
        message = f"The row has {read}, so TRL trains on that and never reads {quote(column)}, your dataset_text_field."
        yield IgnoredSetting("dataset_text_field", message, f"Remove {read} from the dataset, or unset the setting.")


def _no_completion(sequence: Draft) -> IgnoredSetting:
    message = (
        "completion_only_loss masks only a column `prompt`, and this row has none. The model is trained on all of the "
        "row, any prompt in it included."
    )
    fixes: tuple[Fix, ...] = ()
    if sequence.chat:
        code = "SFTConfig(assistant_only_loss=True)"
        fixes = (option("use assistant_only_loss", code, assistant_only_loss=True, completion_only_loss=None),)
    advice = "Give the rows as `prompt` and `completion`. For `messages`, set assistant_only_loss=True."
    return IgnoredSetting("completion_only_loss", message, advice, True, fixes)


def _trains_other_roles(sequence: Draft) -> bool:
    labelled = zip(sequence.roles(), sequence.labels or (), strict=False)
    return any(role in ("system", "user", "tool") and label != IGNORED for role, label in labelled)
