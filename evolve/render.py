"""The one renderer: replay and production build requests and read replies here.

It substitutes slots in a single pass and evaluates nothing, so a case's text stays text.
"""

import math
from collections.abc import Mapping

from pydantic import BaseModel, ConfigDict

from evolve import sections
from evolve.errors import InputError
from evolve.genome import Genome
from evolve.missing import missing
from evolve.models.protocol import Capabilities, Message, Reply, Request, Text
from evolve.sections import SLOT, key
from fitness.answers import AnswerFormat, Reading


class Form(BaseModel):
    """What a module adds to a genome to make requests. Each version is stored with its own."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    inputs: tuple[str, ...]
    answer: AnswerFormat
    max_tokens: int
    constants: dict[str, str] = {}
    context_tokens: int = 400
    predictors: dict[str, str] = {}
    """For a program, which makes its own requests: the fields of each predictor, by its section's name."""

    def match(self, given: Mapping[str, object]) -> dict[str, str]:
        """A caller's values under the inputs' own names. A lone input may always be called `text`."""
        values = {key(name): "" if missing(value) else str(value) for name, value in given.items()}
        if len(self.inputs) == 1 and list(values) == ["text"]:
            values = {key(self.inputs[0]): values["text"]}
        if values.keys() != set(map(key, self.inputs)):
            raise InputError(
                f"Give the inputs {', '.join(self.inputs)}; these came: {', '.join(given) or 'none'}."
            )
        if given and all(map(missing, given.values())):
            raise InputError(f"There is nothing to decide on: give some text in {' or '.join(self.inputs)}.")
        return {name: values[key(name)] for name in self.inputs}

    def first_case_section(self, genome: Genome) -> int:
        """Where the prompt starts to vary with the case. Whatever we add goes just before."""
        names = {key(name) for name in self.inputs}
        varying = (at for at, section in enumerate(genome.sections) if sections.slots(section.text) & names)
        return next(varying, len(genome.sections))


class Renderer:
    def __init__(self, genome: Genome, form: Form, capabilities: Capabilities) -> None:
        if form.predictors:
            raise InputError(
                "This version belongs to a program, and is no single prompt: put it into the program with "
                "evolve.integrations.dspy.load."
            )
        self.genome, self.form = genome, form
        self._fixed = {key(name): str(value) for name, value in {**genome.params, **form.constants}.items()}
        self._keys = {name: key(name) for name in form.inputs}
        used = sections.slots(genome.prompt)
        if unknown := used - self._fixed.keys() - set(self._keys.values()):
            raise InputError(
                f"The prompt has a slot {{{{{min(unknown)}}}}} that nothing fills: name that column in "
                "`inputs`, or give it a value under [constants] in module.toml."
            )
        self._unslotted = [name for name in form.inputs if key(name) not in used]
        scored = form.answer.choices if capabilities.probabilities else ()
        self._choices = tuple(genome.lead + choice for choice in scored)
        self._settings = {
            name: genome.params[name]
            for name, gene in capabilities.genes.items()
            if name in genome.params and gene.allows(genome.params[name])
        }
        cut = form.first_case_section(genome)
        self._head = self._fill(sections.join(genome.sections[:cut]), {})
        self._tail = sections.join(genome.sections[cut:])
        self._turns: tuple[Message, ...] = ()
        if self._tail:
            # Demos as turns would each repeat a prompt that holds the case, so they go inside it.
            self._head = _paragraphs(self._head, self._examples(), end=True)
        else:
            self._turns = self._dialogue()

    def request(self, inputs: Mapping[str, str], context: Mapping[str, str] | None = None) -> Request:
        """`context` has each source's text by name; the genome picks, orders and trims them."""
        return Request(
            messages=self._messages(inputs, self._context(context) if context else ""),
            max_tokens=self.form.max_tokens,
            choices=self._choices,
            settings=self._settings,
        )

    def read(self, reply: Reply) -> Reading | None:
        if reply.finish in ("refused", "failed"):
            return None
        if reply.logprobs is None:
            return self.form.answer.read(reply.text, truncated=reply.finish == "truncated")
        choices, bias = self.form.answer.choices, self.genome.bias
        scores = [value + bias.get(choice, 0) for choice, value in zip(choices, reply.logprobs, strict=True)]
        best = max(scores)
        return Reading(choices[scores.index(best)], 1 / sum(math.exp(score - best) for score in scores))

    def _messages(self, inputs: Mapping[str, str], context: str) -> tuple[Message, ...]:
        rest = self._listing(inputs, self._unslotted)
        if not self._tail:
            return (*self._turns, Message("user", (Text(_paragraphs(context, rest)),)))
        values = {self._keys[name]: inputs[name] for name in self.form.inputs}
        stable, tail = self._head, self._tail
        if not context:
            start = next(slot.start() for slot in SLOT.finditer(tail) if key(slot[1]) in values)
            stable, tail = stable + self._fill(tail[:start], {}), tail[start:]
        varying = Text(_paragraphs(context, self._fill(tail, values)))
        parts = (Text(stable, cache=True), varying) if stable else (varying,)
        if not self._unslotted:
            return (Message("user", parts),)
        return Message("system", parts), Message("user", (Text(rest),))

    def _dialogue(self) -> tuple[Message, ...]:
        turns = [Message("system", (Text(self._head),))] if self._head else []
        for demo in self.genome.demos:
            turns.append(Message("user", (Text(self._listing(demo.inputs, self.form.inputs)),)))
            turns.append(Message("assistant", (Text(self.genome.lead + demo.reply),)))
        if turns:
            turns[-1] = Message(turns[-1].role, (Text(turns[-1].text, cache=True),))
        return tuple(turns)

    def _examples(self) -> str:
        shown = [
            "".join(f"{name}: {demo.inputs.get(name, '')}\n" for name in self.form.inputs)
            + f"{self.genome.lead or 'Answer: '}{demo.reply}"
            for demo in self.genome.demos
        ]
        title = sections.heading(self.genome.sections, "Examples").strip() or "Examples:"
        return _paragraphs(title, *shown) if shown else ""

    def _listing(self, inputs: Mapping[str, str], names: list[str] | tuple[str, ...]) -> str:
        if len(names) == len(self.form.inputs) == 1:
            return inputs.get(names[0], "")
        return "\n".join(f"{name}: {inputs.get(name, '')}" for name in names)

    def _context(self, texts: Mapping[str, str]) -> str:
        present = [used for used in self.genome.context if texts.get(used.source)]
        total = sum(used.share for used in present)
        trimmed = (
            _trim(texts[used.source], round(4 * self.form.context_tokens * used.share / total))
            for used in present
        )
        return "\n".join(filter(None, trimmed))

    def _fill(self, text: str, values: Mapping[str, str]) -> str:
        return SLOT.sub(lambda slot: values.get(name := key(slot[1]), self._fixed.get(name, "")), text)


def _paragraphs(*texts: str, end: bool = False) -> str:
    """Join with blank lines. With `end`, leave the result ready for the user's next section."""
    first, *others = [text for text in texts if text] or [""]
    for text in others:
        first += ("" if first.endswith("\n\n") else "\n\n") + text
    return first + "\n\n" if end and first and (texts[-1] or not first.endswith("\n")) else first


def _trim(text: str, size: int) -> str:
    """Cut to `size` bytes, at the end of a line where there is one."""
    kept = text.encode(errors="replace")[: size + 1].decode(errors="ignore")
    if kept == text:
        return text
    return kept.rpartition("\n")[0] or kept.rpartition(" ")[0] or kept
