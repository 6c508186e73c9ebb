"""What an application calls."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evolve.errors import RunError
from evolve.models import catalog
from evolve.models.protocol import Request
from evolve.render import Renderer
from evolve.tracking.registry import Registry
from evolve.tracking.store import Store
from evolve.workspace.folder import Workspace, check_name
from fitness.answers import Answer


@dataclass(frozen=True)
class Prompt:
    messages: list[dict[str, str]]
    settings: dict[str, Any]
    version: int
    _request: Request


@dataclass(frozen=True)
class Decision:
    answer: Answer | None
    """None where the reply could not be read."""
    confidence: float | None
    text: str
    version: int


class PromptForge:
    def __init__(self, module: str, population: str, *, workspace: str | Path | None = None) -> None:
        found = Workspace.find(workspace)
        self._model = catalog.open_model(found.population(population).spec(), found.env)
        self._version = Registry(Store(found), check_name(module, "module"), population).version()
        self._renderer = Renderer(self._version.genome, self._version.label.form, self._model.capabilities)

    def render(self, **inputs: object) -> Prompt:
        """The champion's messages and settings, for your own client."""
        request = self._renderer.request(self._renderer.form.match(inputs))
        messages = [{"role": message.role, "content": message.text} for message in request.messages]
        return Prompt(messages, self._model.settings(request), self._version.number, request)

    def decide(self, **inputs: object) -> Decision:
        """Ask the population's model, and read its answer as replay does."""
        (reply,) = self._model.complete([self.render(**inputs)._request])
        if reply.finish == "failed":
            raise RunError(f"The request failed: {reply.text}")
        answer, confidence = self._renderer.read(reply) or (None, None)
        return Decision(answer, confidence, reply.text, self._version.number)
