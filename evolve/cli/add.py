from pathlib import Path
from typing import Annotated, Any

import typer

from evolve.cli.options import ModuleName, reads_files
from evolve.cli.output import Json, emit, say
from evolve.errors import InputError


@reads_files
def add(
    module: ModuleName,
    data: Annotated[Path, typer.Option(help="Labelled rows, or price bars.")],
    options: Any,
    fitness: Annotated[
        str | None, typer.Option(help="labels or trading. By default the columns decide.")
    ] = None,
    prompt: Annotated[str | None, typer.Option(help="The prompt that you use today.")] = None,
    prompt_file: Annotated[Path | None, typer.Option(help="The same, from a file.")] = None,
    json: Json = False,
) -> None:
    """Create a module from a file, or merge new rows into one."""
    from evolve.add import add as add_data
    from evolve.workspace.folder import Workspace
    from evolve.workspace.settings import read_text

    if prompt is not None and prompt_file:
        raise InputError("--prompt and --prompt-file both give the prompt: use one of them.")
    prompt = read_text(prompt_file) if prompt_file else prompt
    added = add_data(Workspace.find(), module, data, options, fitness=fitness, prompt=prompt)
    if json:
        return emit(
            {"module": module, "created": added.created, **added.summary.facts, "splits": added.splits}
        )
    say(f"{'Created' if added.created else 'Updated'} datasets/{module}.")
    for line in (*added.summary.lines, *added.notes):
        say(line)
    if added.splits:
        say("Splits: " + ", ".join(f"{size:,} {name}" for name, size in added.splits.items()) + ".")
    say(f"Next: evolve run --population local --module {module}")
