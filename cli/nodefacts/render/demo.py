"""What the demo saw."""

from nodefacts.render.labels import print_keys
from nodefacts.render.terminal import heading, say, table
from nodefacts_core.health.label_names import HEALTH
from nodefacts_fakes.scenarios.demo import DemoResult


def print_demo(result: DemoResult) -> None:
    heading("Each Node was labelled from its agent's report")
    keys = (
        "nvidia.com/gpu.product",
        "nvidia.com/gpu.count",
        "nvidia.com/cuda.driver-version.full",
        HEALTH,
    )
    rows = [
        (name, str(len(has)), *(has.get(key, "-") for key in keys))
        for name, has in result.nodes.items()
    ]
    table(("NODE", "LABELS", "PRODUCT", "GPUS", "DRIVER", "HEALTH"), rows, 2)
    for name, problems in result.problems.items():
        say()
        table((), [(f"{name}:", problem.message) for problem in problems], 2, whole=1)

    edit = result.edit
    heading(f"The labels of {edit.node}, without its CPU flags")
    print_keys(
        {key: (value,) for key, value in result.nodes[edit.node].items() if "cpuid" not in key}
    )

    heading(f"Someone edits {edit.node} by hand")
    rows = [
        (key, edit.before.get(key, "-"), value or "(deleted)", edit.after.get(key, "-"))
        for key, value in edit.changes.items()
    ]
    table(("LABEL", "BEFORE", "EDITED", "NOW"), rows, 2, whole=4)
    say()
    say(f"The master put its own labels back in {edit.milliseconds} ms, and left the other alone.")
    say("In a cluster, the chart's admission policy would have refused this edit outright.")

    heading(f"A GPU of {edit.node} fails, and is reset")
    for line in result.log:
        remedy = f" gpu-remedy={line.remedy}" if line.remedy else ""
        steps = [("Kernel log", line.message)]
        steps.append((f"{line.milliseconds} ms later", f"gpu-health={line.health}{remedy}"))
        steps += [("Next step", f"{fault.device}: {fault.next_step}") for fault in line.faults]
        table((), [(f"{step:12}", text) for step, text in steps], 2, whole=1)
    say()
    say(
        "Next: `nodefacts labels` reads this machine, "
        "and `nodefacts lab --dir .lab` starts a real control plane to try kubectl on."
    )
