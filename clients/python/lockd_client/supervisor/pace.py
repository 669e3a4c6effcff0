"""How long a supervisor rests between two turns at a chore, so that watching stays under 1% of a core."""

_LONGEST_REST_SECONDS = 2.0


class Pace:
    def __init__(self, rest_per_cost: float, shortest_seconds: float = 0) -> None:
        self._rest_per_cost, self._shortest_seconds = rest_per_cost, shortest_seconds
        self._last_cost = 0.0
        self.cost_seconds = 0.0

    @property
    def rest_seconds(self) -> float:
        return min(
            max(self._rest_per_cost * self.cost_seconds, self._shortest_seconds), _LONGEST_REST_SECONDS
        )

    def note(self, cpu_seconds: float) -> None:
        """Take the lesser of the last two costs, so that one slow turn does not make the next rest long."""
        self.cost_seconds, self._last_cost = min(cpu_seconds, self._last_cost), cpu_seconds
