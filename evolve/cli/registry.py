import json as jsons
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evolve.cli.options import ModuleName, PopulationName, VersionName, target
from evolve.cli.output import Json, emit, figures, group, say, show_diff, table, tell

if TYPE_CHECKING:
    from evolve.tracking.registry import Registry
    from evolve.versions import Version

app = group("Read the registry, and move a champion by hand. MODULE may also be MODULE.POPULATION.")


@app.command("list")
def list_(json: Json = False) -> None:
    """Each module and population's champion."""
    from evolve.tracking.registry import Registry, entries
    from evolve.tracking.store import Store
    from evolve.workspace.folder import Workspace

    store = Store(Workspace.find())
    rows = []
    for registry in (Registry(store, *names) for names in entries(store)):
        if champion := registry.champion():
            rows.append(_about(registry, champion) | {"challenger": registry.aliases().get("challenger")})
    if json:
        for row in rows:
            emit(row)
    elif rows:
        columns = ["module", "population", "version", "standing", "challenger"]
        table(
            [*columns[:2], "champion", *columns[3:]], ([row[name] or "-" for name in columns] for row in rows)
        )
    else:
        tell("The registry is empty: `evolve run --population local` fills it.")


@app.command()
def show(
    module: ModuleName, population: PopulationName = None, version: VersionName = None, json: Json = False
) -> None:
    """A version's genome and evidence; by default the champion's."""
    from evolve.versions import outline

    registry = _registry(module, population)
    found = registry.version(version or "champion")
    if json:
        return emit(_about(registry, found) | {"genome": found.genome.to_dict()})
    say(f"{registry.name} version {found.number} ({found.standing}), measured on {found.label.model}")
    say(found.label.description)
    if evidence := found.label.evidence:
        figures(evidence.figures)
    say("\n" + "\n".join(outline(found.genome, found.label.form)))


@app.command()
def history(module: ModuleName, population: PopulationName = None, json: Json = False) -> None:
    """Every version, and each time that it became the champion."""
    registry = _registry(module, population)
    champion, versions = registry.version().number, registry.versions()
    if json:
        for found in versions:
            emit(_about(registry, found) | {"champion": found.number == champion})
        return
    words = {"gate": "passed the gate", "person": "promoted by hand, unproven", "rollback": "by rollback"}
    rows = []
    for found in versions:
        tested = found.label.evidence and found.label.evidence.holdout
        scores = "-"
        if tested:
            sign, digits = -1 if found.label.lower_is_better else 1, ".3f" if found.label.form else "z,.6g"
            old, new = (format(sign * score, digits) for score in (tested.champion, tested.challenger))
            scores = f"{old} -> {new} (p = {tested.p_value:.2g})"
        moves = "; ".join(f"{m.at:%Y-%m-%d %H:%M} {words.get(m.by, '')}".strip() for m in found.moves)
        number = f"{found.number}{' *' if found.number == champion else ''}"
        rows.append([number, f"{found.created:%Y-%m-%d %H:%M}", found.standing, scores, moves or "-"])
    table(["version", "created (UTC)", "standing", "holdout", "became champion (* is now)"], rows)


@app.command()
def diff(
    module: ModuleName,
    old: Annotated[str, typer.Argument(metavar="[OLD]")] = "1",
    new: Annotated[str, typer.Argument(metavar="[NEW]")] = "champion",
    population: PopulationName = None,
    json: Json = False,
) -> None:
    """What changed between two versions; by default from the seed to the champion."""
    from evolve import versions

    registry = _registry(module, population)
    before, after = registry.version(old), registry.version(new)
    lines = versions.diff(*(versions.outline(one.genome, one.label.form) for one in (before, after)))
    if json:
        return emit({"name": registry.name, "old": before.number, "new": after.number, "diff": lines})
    show_diff(lines or [f"Versions {before.number} and {after.number} do not differ."])


@app.command()
def export(
    module: ModuleName, population: PopulationName = None, version: VersionName = None, json: Json = False
) -> None:
    """Messages ready to paste, demos included, with a {{slot}} for each input. With no prompt, the parameters."""
    from evolve.versions import needs_forge, template

    found = _registry(module, population).version(version or "champion")
    exported: dict[str, Any] = {"version": found.number, "params": dict(found.genome.params)}
    if found.label.form:
        exported = {
            "version": found.number,
            "model": found.label.model,
            "settings": found.label.settings,
            "messages": template(found.genome, found.label.form),
            "needs_promptforge": needs_forge(found.genome, found.label),
        }
    emit(exported) if json else say(jsons.dumps(exported, indent=2, ensure_ascii=False))
    if missing := needs_forge(found.genome, found.label):
        tell(f"Only PromptForge applies {'; '.join(missing)}. Pasted messages may score lower.")


@app.command()
def promote(
    module: ModuleName, population: PopulationName = None, version: VersionName = None, json: Json = False
) -> None:
    """Adopt the challenger, or any version, without the gate. It is recorded as unproven."""
    registry = _registry(module, population)
    number = registry.promote(version or "challenger").number
    if json:
        return emit(_about(registry, registry.version(number)))
    say(f"Version {number} is the champion of {registry.name}, promoted by hand and recorded as unproven.")
    say(f"To undo it: evolve registry rollback {registry.name}")


@app.command()
def rollback(module: ModuleName, population: PopulationName = None, json: Json = False) -> None:
    """Return to the champion before this one."""
    registry = _registry(module, population)
    number = registry.rollback().number
    if json:
        return emit(_about(registry, registry.version(number)))
    say(f"Version {number} is the champion of {registry.name} again.")


def _registry(name: str, population: str | None) -> "Registry":
    from evolve.tracking.registry import Registry
    from evolve.tracking.store import Store

    workspace, module, population = target(name, population)
    return Registry(Store(workspace), module, population)


def _about(registry: "Registry", version: "Version") -> dict[str, Any]:
    return {"module": registry.module, "population": registry.population, **version.summary()}
