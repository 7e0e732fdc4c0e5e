"""Who is to blame when a child is lost during a batch: the call, the card, or the installation."""

from typing import Generic

from aclnn_cts.backends.device.cards import CardPool, Worker
from aclnn_cts.backends.device.problems import DeviceProblem
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem

_MOST_IDLE_DEATHS = 3


class Recovery(Generic[Worker]):
    """For one batch."""

    def __init__(self, cards: CardPool[Worker], cached: bool) -> None:
        self._cards, self._cached = cards, cached
        self._idle_deaths, self._retried = 0, -1

    def after_idle_death(self, output: str) -> None:
        """No call was running."""
        self._cards.discard(self._cached)
        self._idle_deaths += 1
        if self._idle_deaths >= _MOST_IDLE_DEATHS:
            raise EnvironmentProblem(f"The backend's child keeps dying: {output[-500:]}")

    def after_fault(self, lost: Worker, index: int, api: str, case_id: str, card_finding: str) -> Worker | None:
        """The new child if the card is healthy, which blames call `index`. None if that call gets another card.

        `card_finding` is not empty if the card itself has said that it is dead.
        """
        if card_finding:
            self._cards.condemn(lost.device, card_finding)
        else:
            self._cards.replace(self._cached)
        try:
            successor = self._cards.worker(self._cached)
        except DeviceProblem as problem:
            raise EnvironmentProblem(f"{problem}\nThe last call before that was {case_id}") from None
        if successor.device == lost.device:
            return successor
        if self._retried == index:
            # Going on, its rerun and the cases like it would take the other cards.
            raise EnvironmentProblem(
                f"Two cards in a row became unusable during {case_id}, so the run stops to spare the others. "
                f"Leave {api} out of the next one."
            )
        self._retried = index
        return None
