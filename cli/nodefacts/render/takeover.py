"""What adopt, prune and approve share: one step on every Node, and the account of it."""

from collections.abc import Collection, Sequence

from nodefacts.render.labels import print_keys
from nodefacts.render.terminal import heading, say, show, table
from nodefacts_core.base.errors import Failure
from nodefacts_core.base.tallies import lists_by_key
from nodefacts_core.base.text import count, some
from nodefacts_core.reports.views import NodeKeys, TakeoverView
from nodefacts_master.maintenance import Result


def report(results: Sequence[Result], verb: str, past: str, dry_run: bool, output: str) -> None:
    failed = {result.node: result.error for result in results if result.error}
    # The view has an object for each key of each node, which takes seconds in a large fleet.
    nodes = [_keys_of(one) for one in results if not one.error] if output != "table" else []
    summary = f"Would {verb}" if dry_run else past
    show(
        output,
        TakeoverView(dryRun=dry_run, nodes=nodes, failed=failed),
        lambda: _print(results, summary),
    )
    require_written(failed)


def _keys_of(result: Result) -> NodeKeys:
    keys = sorted(result.keys)
    return {"name": result.node, "keys": [{"kind": kind, "key": key} for kind, key in keys]}


def require_written(failed: Collection[str]) -> None:
    if failed:
        raise Failure(
            f"{count(len(failed), 'node')} could not be written; fix the cause and run this again"
        )


def _print(results: Sequence[Result], summary: str) -> None:
    nodes_by_key = lists_by_key((key, result.node) for result in results for key in result.keys)
    for index, kind in enumerate(sorted({kind for kind, _ in nodes_by_key})):
        rows = {
            key: (names[0] if len(names) == 1 else count(len(names), "node"),)
            for (of, key), names in nodes_by_key.items()
            if of is kind
        }
        heading(f"{kind.noun.capitalize()}s", first=not index)
        print_keys(rows)
    if nodes_by_key:
        say()
    done = [result.node for result in results if not result.error]
    say(
        f"{summary} {count(len(nodes_by_key), 'key')} on "
        f"{count(len(done), 'node')}{f': {some(done)}' if done else ''}."
    )
    table((), [(result.node, result.error) for result in results if result.error], 2, whole=1)
