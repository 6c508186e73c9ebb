from pathlib import Path
from typing import Annotated, Any

import typer

from evolve.cli.options import ModuleName, reads_files
from evolve.cli.output import Json, emit, group, say

app = group("Check, audit and extend data.")


@app.command()
@reads_files
def check(
    file: Path,
    options: Any,
    fitness: Annotated[str, typer.Option(help="labels or trading.")] = "labels",
    json: Json = False,
) -> None:
    """Read a file as `evolve add` would, and say what it holds."""
    from evolve.workspace.module import domain

    summary = domain(fitness).check(file, options)
    emit(summary.facts) if json else say("\n".join(summary.lines))


@app.command()
def pull(module: ModuleName, json: Json = False) -> None:
    """Append the bars that have closed on the module's exchange."""
    from evolve.add import pull as pull_data
    from evolve.workspace.folder import Workspace

    summary = pull_data(Workspace.find(), module)
    emit(summary.facts) if json else say("\n".join(summary.lines))


@app.command()
def audit(
    module: ModuleName,
    decisions: Annotated[int, typer.Option(min=1, max=1000, help="How many decisions to try.")] = 20,
    json: Json = False,
) -> None:
    """Hunt look-ahead: alter everything after a decision, and check that its prompt stays the same."""
    from dataclasses import asdict

    from evolve.audit import audit as run_audit
    from evolve.workspace.folder import Workspace

    found = run_audit(Workspace.find(), module, decisions)
    if json:
        emit({"module": module, **asdict(found)})
    elif not found.leaks:
        say(f"No look-ahead in {', '.join(found.parts)}, at {found.decisions} decisions.")
    for leak in () if json else found.leaks:
        fault = "looks ahead: altering later data" if leak.repeatable else "is not repeatable: asking again"
        say(
            f"{leak.part} {fault} changed it at {leak.time:%Y-%m-%d %H:%M}, from {leak.before!r} to {leak.after!r}."
        )
    raise typer.Exit(1 if found.leaks else 0)
