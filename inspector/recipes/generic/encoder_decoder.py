"""An encoder-decoder reads the prompt as one sequence, and is trained towards the answer as another."""

from inspector.core.example import Pieces
from inspector.core.sequence import Masking
from inspector.recipes import parts
from inspector.recipes.draft import Draft
from inspector.recipes.generic.options import GenericOptions
from inspector.templates.lane_tokenizer import LaneTokenizer


def source_and_target(tokenizer: LaneTokenizer, variant: Pieces, options: GenericOptions) -> list[Draft]:
    """As `tokenizer(prompt, text_target=answer)` gives them."""
    asked = Pieces(variant.name, tuple(piece for piece in variant.pieces if piece.role != "answer"))
    answered = Pieces(
        variant.name + parts.DECODER_SUFFIX, tuple(piece for piece in variant.pieces if piece.role == "answer")
    )
    source, target = (
        parts.encode_whole(tokenizer, parts.start(tokenizer, side), automatic=options.add_special_tokens is not False)
        for side in (asked, answered)
    )
    parts.train(target, [range(len(target))])
    source.masking, target.masking = Masking("none"), Masking("parts")
    return [source, target]
