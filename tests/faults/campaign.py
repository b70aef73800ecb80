"""The campaign's 1,000 kills, in parts that each have a seed and can be run alone."""

import random
from collections import Counter

KILLS_A_PART = 20


class Part:
    """Some kills in one kind of run, whose victims take turns."""

    def __init__(self, name, roles, kills):
        self.chance = random.Random(name)
        self.runs = 0
        self._name, self._roles, self._wanted, self._made = name, roles, kills, Counter()

    @property
    def left(self):
        return self._wanted - self._made.total()

    def next_role(self, uncounted=()):
        """The role that has had the fewest kills, with those that are not yet counted."""
        return min(self._roles, key=(self._made + Counter(uncounted)).__getitem__)

    def kills_for_next_run(self):
        """Now and then only one, to show that one is enough to keep a run from passing."""
        return 1 if self.chance.random() < 0.2 else self.left

    def count(self, *roles):
        self._made.update(roles)

    def __str__(self):
        return f"{self._name}: {dict(self._made)} in {self.runs} runs"


def parts(mark, is_campaign):
    """Yield the name, kind and number of kills of each part that a test's `kills` mark asks for."""
    if not is_campaign:
        for kind, kills in mark.kwargs.get("quick", {}).items():
            yield kind, kind, kills
        return
    for kind, kills in mark.args[0].items():
        for number, made in enumerate(range(0, kills, KILLS_A_PART), start=1):
            yield f"{kind}-{number}", kind, min(KILLS_A_PART, kills - made)
