"""What a run works on: a prompt, a program or a problem, checked and made ready for the search."""
