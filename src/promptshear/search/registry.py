"""The methods, by the names that `--method` takes."""

from promptshear.search.attribution import Attribution
from promptshear.search.auto.method import Auto
from promptshear.search.method import Method
from promptshear.search.quine import Quine, SteadyQuine
from promptshear.search.random_masks import RandomMasks
from promptshear.search.spell import Spell
from promptshear.search.steepest import Steepest
from promptshear.search.threshold import Threshold

METHODS: dict[str, type[Method]] = {
    "auto": Auto,
    "quine": Quine,
    "quine-steady": SteadyQuine,
    "threshold": Threshold,
    "steepest": Steepest,
    "random": RandomMasks,
    "attribution": Attribution,
    "spell": Spell,
}
