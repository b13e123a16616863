"""What is wrong with each node now, for `status`, `explain` and the metrics."""

from nodefacts_core.base.errors import Problem
from nodefacts_master.reconcile.planner import Draft

_MAX_PROBLEMS = 50


class NodeStatuses:
    def __init__(self) -> None:
        self.problems: dict[str, tuple[Problem, ...]] = {}
        self.write_errors: dict[str, str] = {}
        self.contested: dict[str, list[str]] = {}
        # In a dry run: how many changes a real one would make.
        self.unwritten: dict[str, int] = {}
        # Problems that the next patch mends, and that a person should still get to see.
        self.lasting: dict[str, Problem] = {}

    def forget(self, name: str) -> None:
        for known in (
            self.problems,
            self.write_errors,
            self.contested,
            self.unwritten,
            self.lasting,
        ):
            known.pop(name, None)

    def planned(self, draft: Draft) -> list[Problem]:
        """Returns the problems that are new."""
        name, contested = draft.plan.node.name, draft.plan.contested
        lasting = [self.lasting[name]] if name in self.lasting else []
        problems = tuple(dict.fromkeys((*lasting, *contested, *draft.wanted.problems)))[
            :_MAX_PROBLEMS
        ]
        before = self.problems.pop(name, ())
        if problems:
            self.problems[name] = problems
        self.contested.pop(name, None)
        if contested:
            self.contested[name] = [problem.subject for problem in contested]
        return [problem for problem in problems if problem not in before]

    def written(self, name: str) -> None:
        self.write_errors.pop(name, None)
        self.unwritten.pop(name, None)
