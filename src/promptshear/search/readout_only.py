"""The quickest way to `tuned`: no search, and a readout for the start."""

from promptshear.errors import UsageError
from promptshear.prompts.template import Prompt
from promptshear.search.method import Method
from promptshear.search.requests import Steps


class ReadoutOnly(Method):
    def check(self) -> None:
        if not self.problem.has_readout:
            raise UsageError(
                "--method readout needs classes, and a local model or a server that scores named "
                "tokens. Leave it out to search for a prompt."
            )

    def search(self) -> Steps[None]:
        yield from ()

    def finalists(self) -> list[Prompt]:
        return []
