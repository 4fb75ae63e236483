"""Architectures and experiments from the literature, as tasks: `tlkit finetune tlkit.lab:Transformer`.

They use only what `tlkit` and `tlkit.tasks` export, so any of them can be copied and changed.
"""

from tlkit.lab.back_translation import BackTranslation
from tlkit.lab.gru import Gru
from tlkit.lab.images.aligner import Aligner
from tlkit.lab.images.captioner import Captioner
from tlkit.lab.images.drawing import draw_alignments
from tlkit.lab.mask_predict import MaskPredict
from tlkit.lab.transformer import Transformer
from tlkit.lab.transformer_xl import TransformerXl

__all__ = [
    "Aligner",
    "BackTranslation",
    "Captioner",
    "Gru",
    "MaskPredict",
    "Transformer",
    "TransformerXl",
    "draw_alignments",
]
