from pathlib import Path

import click

from nodefacts import options
from nodefacts.inputs.suites import Runner, read_suites
from nodefacts.options import PATH
from nodefacts.render.outcomes import print_results
from nodefacts.render.terminal import show
from nodefacts_core.reports.outcomes import ResultsView


@click.command()
@click.argument("files", nargs=-1, required=True, type=PATH, metavar="FILE...")
@options.output
def test(files: tuple[Path, ...], output: str) -> None:
    """Test rules and configuration on fake or recorded machines. Needs no cluster.

    For a test that fails it shows the difference, and the term of the rule that decided it. A
    folder stands for the YAML files in it. The exit status is 1 if a test fails.

    \b
    rules: [gpu-classes.yaml]    # also config and gpuConfig
    tests:
      - name: an H100 is for training
        fake: h100               # or root, facts or recording
        labels: {example.com/class: training}
        absent: [example.com/small]
    """
    runner = Runner()
    results = [one for file, suite in read_suites(files) for one in runner.results(file, suite)]
    passed = sum(one["passed"] for one in results)
    view: ResultsView = {"tests": results, "passed": passed, "failed": len(results) - passed}
    show(output, view, lambda: print_results(view))
    raise SystemExit(1 if view["failed"] else 0)
