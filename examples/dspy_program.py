"""Evolve a DSPy program with two predictors. In a workspace, with a file that has `text` and `label` columns:

python dspy_program.py tickets.csv claude
"""

import sys

import dspy
import pandas as pd

from evolve.integrations.dspy import Evolve, lm, load


class Triage(dspy.Module):
    def __init__(self, labels):
        self.summarise = dspy.Predict(dspy.Signature("text -> problem", "Name the customer's problem."))
        self.route = dspy.Predict(
            dspy.Signature("text, problem -> label", f"Choose one of: {', '.join(labels)}.")
        )

    def forward(self, text):
        return self.route(text=text, problem=self.summarise(text=text).problem)


def metric(example, prediction, trace=None):
    return prediction.label.strip().lower() == example.label.lower()


def main(path, population):
    rows = pd.read_csv(path, dtype=str).dropna(subset=["text", "label"])
    trainset = [dspy.Example(text=row.text, label=row.label).with_inputs("text") for row in rows.itertuples()]
    program = Triage(sorted(set(rows.label)))

    optimiser = Evolve(metric=metric, population=population)
    optimiser.compile(program, trainset=trainset)
    print(optimiser.result)

    # In the application, today or next month:
    champion = load(program, "triage", population)
    with dspy.context(lm=lm(population)):
        print(trainset[0].text, "->", champion(text=trainset[0].text).label)


if __name__ == "__main__":
    main(*sys.argv[1:])
