"""Run the targets of tests/fuzz under atheris, a coverage-guided fuzzer: `make fuzz`.

A run goes on after a crash, and keeps the shortest input for each place that raised.
"""

import argparse
import random
import subprocess
import sys
import traceback
from importlib import import_module
from pathlib import Path

FOLDER = Path(".fuzz")
_LONGEST_INPUT = 32768
# An input that takes longer, or needs more memory, ends the run as a finding.
_MOST_SECONDS, _MOST_MEGABYTES = 20, 2048


def fuzz(target: str, seconds: int) -> None:
    """libFuzzer ends the process, so each target needs its own."""
    atheris = import_module("atheris")
    ours = [f"nodefacts_{name}" for name in ("core", "proto", "runtime", "agent", "master")]
    with atheris.instrument_imports(include=[*ours, "yaml"]):
        targets = import_module("tests.fuzz.targets")
    inputs = import_module("tests.fuzz.inputs")
    corpus, found = FOLDER / target / "corpus", FOLDER / target / "found"
    corpus.mkdir(parents=True, exist_ok=True)
    found.mkdir(exist_ok=True)
    (FOLDER / ".gitignore").write_text("*\n")
    for earlier in found.iterdir():
        earlier.replace(corpus / earlier.name)
    for number, seed in enumerate(inputs.seeds(target)):
        (corpus / f"seed-{number}").write_bytes(seed)

    def try_one(data: bytes) -> None:
        try:
            targets.run(target, data)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            path = found / f"{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}"
            if not path.exists() or len(data) < path.stat().st_size:
                path.write_bytes(data)

    def mutate(data: bytes, longest: int, seed: int) -> bytes:
        chance = random.Random(seed)
        if chance.random() < 0.5:
            return bytes(atheris.Mutate(data, longest))
        return bytes(inputs.edited(target, data, chance)[:longest])

    flags = {
        "max_total_time": seconds,
        "max_len": _LONGEST_INPUT,
        "timeout": _MOST_SECONDS,
        "rss_limit_mb": _MOST_MEGABYTES,
        "artifact_prefix": f"{found}/",
        "verbosity": 0,
        "print_final_stats": 1,
    }
    arguments = [f"-{name}={value}" for name, value in flags.items()]
    atheris.Setup([sys.argv[0], str(corpus), *arguments], try_one, custom_mutator=mutate)
    atheris.Fuzz()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help="by default, all of them")
    parser.add_argument("--seconds", type=int, default=180, help="for each target")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        fuzz(options.child, options.seconds)
    known = import_module("tests.fuzz.targets").TARGETS
    if unknown := set(options.targets) - known.keys():
        parser.error(f"there is no target {min(unknown)}; there are {', '.join(known)}")
    status = 0
    for target in options.targets or known:
        print(f"== {target}", flush=True)
        child = [sys.executable, "-m", "tools.fuzz", f"--child={target}"]
        ended = subprocess.run([*child, f"--seconds={options.seconds}"], check=False)
        findings = sorted((FOLDER / target / "found").glob("*"))
        for path in findings:
            print(f"found: {path}", flush=True)
        if findings or ended.returncode:
            status = 1
    sys.exit(status)


if __name__ == "__main__":
    main()
