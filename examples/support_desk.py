"""A support desk that routes tickets with today's champion, and teaches tomorrow's.

In a workspace where `evolve run` has given the module `tickets` a champion:

    python support_desk.py --population local < tickets.jsonl

Each line is a JSON object: a new ticket, or the queue in which an earlier one was solved.

    {"ticket": "T-1", "customer": "c-17", "text": "My card has not arrived"}
    {"ticket": "T-1", "solved_in": "delivery"}
"""

import argparse
import json
import logging
import sys

from evolve import PromptForge, RunError

TRIAGE = "triage"
"""The queue for tickets that a person must route."""


class SupportDesk:
    def __init__(self, forge: PromptForge) -> None:
        self.forge = forge
        self.decisions: dict[str, str] = {}  # a real desk keeps the decision's id in the ticket's row

    def route(self, ticket: str, customer: str, text: str) -> str:
        try:
            decision = self.forge.decide(text=text, tags={"user": customer})
        except RunError as error:
            logging.warning("Ticket %s goes to a person: %s", ticket, error)
            return TRIAGE
        self.decisions[ticket] = decision.id
        return str(decision.answer or TRIAGE)

    def solve(self, ticket: str, queue: str) -> None:
        if ticket in self.decisions:
            self.forge.record_outcome(self.decisions[ticket], queue)


def main() -> None:
    parser = argparse.ArgumentParser(description="Route the tickets on standard input.")
    parser.add_argument("--population", default="local")
    logging.basicConfig()
    logging.getLogger("evolve").setLevel(logging.INFO)  # shows each new champion as it arrives
    with PromptForge("tickets", population=parser.parse_args().population) as forge:
        desk = SupportDesk(forge)
        for event in map(json.loads, filter(str.strip, sys.stdin)):
            if "solved_in" in event:
                desk.solve(event["ticket"], event["solved_in"])
            else:
                queue = desk.route(event["ticket"], event["customer"], event["text"])
                print(event["ticket"], queue, flush=True)


if __name__ == "__main__":
    main()
