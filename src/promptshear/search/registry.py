"""The methods, by the names that `--method` takes."""

from promptshear.search.auto.method import Auto
from promptshear.search.method import Method
from promptshear.search.papers.attribution import Attribution
from promptshear.search.papers.quine import Quine, SteadyQuine
from promptshear.search.papers.random_masks import RandomMasks
from promptshear.search.papers.spell import Spell
from promptshear.search.papers.steepest import Steepest
from promptshear.search.papers.threshold import Threshold
from promptshear.search.readout_only import ReadoutOnly
from promptshear.search.shrink.method import Shrink

METHODS: dict[str, type[Method]] = {
    "auto": Auto,
    "quine": Quine,
    "quine-steady": SteadyQuine,
    "threshold": Threshold,
    "steepest": Steepest,
    "random": RandomMasks,
    "attribution": Attribution,
    "spell": Spell,
    "readout": ReadoutOnly,
    "shrink": Shrink,
}
