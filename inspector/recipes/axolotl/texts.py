"""The strategies that need no chat template: `alpaca` and `input_output`."""

from inspector.core.example import Example, Pieces
from inspector.core.sequence import Masking
from inspector.recipes import parts
from inspector.recipes.alpaca import alpaca_prompt
from inspector.recipes.axolotl.options import TRAINER, AxolotlOptions
from inspector.recipes.common_fixes import as_instruction
from inspector.recipes.draft import Draft
from inspector.recipes.trainer_rows import crash, its_keys, text_at
from inspector.templates.lane_tokenizer import LaneTokenizer


def alpaca(example: Example, tokenizer: LaneTokenizer, options: AxolotlOptions, limit: int) -> Draft:
    row, engine = example.row, tokenizer.engine
    if "instruction" not in row or "output" not in row:
        evidence = f"The type alpaca needs `instruction` and `output`. {its_keys(row)}"
        raise crash(TRAINER, "no `instruction` or no `output`", evidence, as_instruction(example))
    context = text_at(TRAINER, row["input"], ("input",), "prompt") if row.get("input") else None
    prompt = alpaca_prompt(text_at(TRAINER, row["instruction"], ("instruction",), "prompt"), context, after="\n")
    answer = text_at(TRAINER, row["output"] or "", ("output",), "answer")
    sequence = parts.start(tokenizer, Pieces("main", (*prompt, answer)))
    seam = len(sequence.text) - len(answer.text)
    source = parts.encode_part(tokenizer, sequence, 0, seam, prefix=True, suffix=True)
    target = range(source.stop, source.stop)
    if answer.text:
        keeps_prefix = engine.wrapping.prefix[:1] != (engine.bos_id,)
        target = parts.encode_part(tokenizer, sequence, seam, len(sequence.text), prefix=keeps_prefix, suffix=True)
        if engine.eos_id is not None and sequence.ids[-1] != engine.eos_id:
            parts.insert(sequence, engine.eos_id, "appended")
    parts.train(sequence, [range(0 if options.train_on_inputs else target.start, len(sequence))])
    sequence.masking = Masking("parts", trains_all=options.train_on_inputs)
    if not answer.text:
        # It cuts the prompt to the limit before it measures the row, so that a prompt alone is never too long.
        parts.cut_inside_wrapping(tokenizer, sequence, limit)
    return sequence


def input_output(example: Example, tokenizer: LaneTokenizer, options: AxolotlOptions) -> Draft:
    variant = example.variants[0] if example.variants else None
    if "segments" not in example.row or not isinstance(variant, Pieces):
        evidence = str(example.problem or f"The type input_output needs `segments`. {its_keys(example.row)}")
        raise crash(TRAINER, "no `segments`", evidence)
    sequence, trained = parts.start(tokenizer, variant), []
    for segment in sequence.layout.segments:
        positions = parts.encode_part(tokenizer, sequence, segment.start, segment.end)
        trained += [positions] * (options.train_on_inputs or segment.role == "answer")
    parts.train(sequence, trained)
    sequence.masking = Masking("parts", trains_all=options.train_on_inputs)
    return sequence
