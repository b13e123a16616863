"""Writing out the files that deploy this installation of nodefacts."""

import shutil
import tomllib
from importlib.resources import files
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory

import yaml

from nodefacts_core.base.errors import BadInput

# In the repository its entries are links, so that deploy/ is the one source. A wheel has copies.
_SHIPPED = Path(__file__).with_name("shipped")
_DEPLOY = _SHIPPED / "deploy"
CHART, MANIFEST, CONTAINERFILE = "helm/nodefacts", "nodefacts.yaml", "Containerfile"
EXAMPLES, OPERATOR_VALUES, SOURCE = "examples", "gpu-operator-values.yaml", "source"


def write_deployment(folder: Path, repository: str) -> None:
    """No file is replaced, since the user may have edited it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # The files are moved into place at the end, so that a full disk leaves no half of a chart.
        with TemporaryDirectory(dir=folder, prefix=".nodefacts-") as name:
            draft = Path(name)
            _write_files(draft, repository)
            names = sorted(entry.name for entry in draft.iterdir())
            if taken := [name for name in names if (folder / name).exists()]:
                raise BadInput(
                    f"{folder} already holds {', '.join(taken)}, so nothing was written; "
                    "give another folder"
                )
            for name in names:
                (draft / name).rename(folder / name)
    except OSError as error:
        cause = error.strerror or error
        raise BadInput(f"cannot write to {folder}: {cause}; give another folder") from None


def _write_files(folder: Path, repository: str) -> None:
    for name in (CHART, EXAMPLES):
        _copy_folder(_DEPLOY / name, folder / name)
    for name in (CONTAINERFILE, OPERATOR_VALUES):
        shutil.copyfile(_DEPLOY / name, folder / name)
    values = (_DEPLOY / CHART / "values.yaml").read_text("utf-8")
    default = yaml.safe_load(values)["image"]["repository"]
    values = values.replace(f"repository: {default}\n", f'repository: "{repository}"\n')
    (folder / CHART / "values.yaml").write_text(values, "utf-8")
    manifest = (_DEPLOY / MANIFEST).read_text("utf-8")
    manifest = manifest.replace(f"image: {default}:", f"image: {repository}:")
    (folder / MANIFEST).write_text(manifest, "utf-8")
    _write_source(folder / SOURCE)


def _write_source(folder: Path) -> None:
    """It is laid out as the repository is, so that one Containerfile builds from either."""
    _copy_folder(_SHIPPED, folder)
    project = tomllib.loads((_SHIPPED / "pyproject.toml").read_text("utf-8"))
    for package in project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]:
        _copy_folder(Path(str(files(PurePath(package).name))), folder / package)


def _copy_folder(source: Path, target: Path) -> None:
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(source, target, ignore=ignore, copy_function=shutil.copyfile)
