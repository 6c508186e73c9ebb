"""Tuning a shop's ordering rule, with no prompt and no model. Run it in an empty folder.

The days are simulated, so that the example needs no file.
"""

import random
import shutil
from datetime import date, timedelta

PARAMETERS = {
    "cover": {"low": 0.5, "high": 2.0, "default": 1.0},
    "spare": {"low": 0, "high": 30, "default": 0},
    "weekend_extra": {"choices": [False, True], "default": False},
}


def order(params, forecast, weekend):
    """The application's own rule."""
    extra = 1.3 if weekend and params["weekend_extra"] else 1.0
    return round(forecast * params["cover"] * extra) + params["spare"]


def cost(params, cases):
    """Dollars lost on each day: 4 for a loaf that was missing, and 1 for one left over."""
    gaps = [order(params, day["forecast"], day["weekend"]) - day["demand"] for day in cases]
    return [max(gap, -4 * gap) for gap in gaps]


def history(days=400):
    rng = random.Random(0)
    for day in (date(2024, 1, 1) + timedelta(number) for number in range(days)):
        forecast, weekend = rng.randint(40, 120), day.weekday() >= 5
        demand = round(forecast * (1.3 if weekend else 1.0) * rng.gauss(1, 0.15))
        yield {"date": day, "forecast": forecast, "weekend": weekend, "demand": demand}


def main():
    import pandas as pd

    import evolve

    workspace = evolve.Workspace.init("bakery")
    shutil.copyfile(__file__, workspace.root / "policy.py")  # a function is named from the workspace's root
    rows = pd.DataFrame(history())
    workspace.add(
        "bread", rows, function="policy.py:cost", parameters=PARAMETERS, lower_is_better=True, metric="cost"
    )
    print(workspace.run("bread", max_calls=120))
    with evolve.PromptForge("bread", workspace=workspace.root) as forge:
        print("For a Saturday's forecast of 80, order", order(forge.params, 80, weekend=True))


if __name__ == "__main__":
    main()
