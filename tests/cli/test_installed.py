"""From an installed package to an installed chart. `make test-node` also runs the image."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from nodefacts_core.version import VERSION
from nodefacts_fakes.cluster.binaries import binary
from nodefacts_fakes.cluster.control_plane import ControlPlane
from tests.support.common import ROOT, F, N, cli, refused, under
from tests.support.installed import Deployment, installed_from, output_of, pip_install
from tests.support.kube import CHART, NAMESPACE, Kube

REPOSITORY = "registry.example:5000/team/nodefacts"
IMAGE = f"{REPOSITORY}:{VERSION}"


@pytest.fixture(scope="module")
def kube(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("empty")) as plane:
        yield Kube(plane)


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {p.relative_to(folder): p.read_bytes() for p in paths if "__pycache__" not in p.parts}


def assert_is_our_chart(folder, repository):
    written, ours = files_in(folder), files_in(CHART)
    values, defaults = (yaml.safe_load(one.pop(Path("values.yaml"))) for one in (written, ours))
    assert values == defaults | {"image": defaults["image"] | {"repository": repository}}
    assert written == ours


def images_of(objects):
    pods = (one["spec"]["template"]["spec"] for one in objects if "template" in one.get("spec", {}))
    return [container["image"] for pod in pods for container in pod["containers"]]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_package_deploys_itself(source, kube, tmp_path):
    venv = installed_from(source, tmp_path)
    assert VERSION in output_of(venv / "bin/nodefacts", "--version")
    deployment = Deployment(venv, tmp_path / "empty", REPOSITORY)
    folder = deployment.folder
    (package,) = venv.glob("lib/*/site-packages/nodefacts")
    assert files_in(package / "render") == files_in(ROOT / "cli/nodefacts/render")
    shutil.rmtree(venv)
    assert files_in(folder / "examples") == files_in(ROOT / "deploy/examples")
    assert_is_our_chart(folder / "helm/nodefacts", REPOSITORY)
    assert images_of(yaml.safe_load_all((folder / "nodefacts.yaml").read_text())) == [IMAGE] * 3

    _, _, containerfile, _, tag, context = deployment.arguments_of("podman build")
    assert tag == IMAGE
    assert deployment.arguments_of("podman push") == ["push", IMAGE]
    for word in (folder / containerfile).read_text().split():
        if word.startswith("/source/") and word != "/source/wheels":
            assert (folder / context / word.removeprefix("/source/")).is_file()
    image = pip_install(folder / context, tmp_path / "image")
    where = output_of(
        image / "bin/python", "-c", "import nodefacts_fakes as m; print(m.__file__)", cwd="/"
    )
    assert where.startswith(str(image))
    result = json.loads(output_of(image / "bin/nodefacts", "demo", "-o", "json", cwd="/"))
    assert result["nodes"]["h100-1"][N + "gpu.product"] == "NVIDIA-H100-80GB-HBM3"
    assert under(N, result["nodes"]["cpu-1"]) == {}
    assert result["edit"]["after"] == {
        N + "gpu.count": "8",
        F + "pci-10de.present": "true",
        "team": "ml",
    }

    helm = (binary("helm"), f"--kubeconfig={kube.plane.kubeconfig}")
    output_of(*helm, *deployment.arguments_of("helm install"), cwd=folder)
    (release,) = json.loads(output_of(*helm, "list", "-n", NAMESPACE, "-ojson"))
    assert (release["chart"], release["app_version"]) == (f"nodefacts-{VERSION}", VERSION)
    ours = f"/apis/apps/v1/namespaces/{NAMESPACE}"
    workloads = [*kube.items(f"{ours}/deployments"), *kube.items(f"{ours}/daemonsets")]
    assert images_of(workloads) == [IMAGE] * 3
    output_of(*helm, "uninstall", "nodefacts", "-n", NAMESPACE)


def test_the_demo_says_what_happened():
    assert "The master put its own labels back" in output_of(
        sys.executable, "-m", "nodefacts", "demo"
    )


def test_the_written_examples_pass_their_tests_in_a_folder_with_a_space(tmp_path):
    folder = tmp_path / "my files"
    said = cli("chart", folder).stdout
    assert f"helm install nodefacts '{folder}/helm/nodefacts'" in said
    assert "is only a placeholder" in said
    cli("test", *(folder / "examples/tests").glob("*.yaml"))


def test_no_file_is_replaced_and_none_is_left_behind(tmp_path):
    (tmp_path / "my-values.yaml").write_text("mine")
    (tmp_path / "nodefacts.yaml").write_text("edited")
    before = files_in(tmp_path)
    assert "already holds nodefacts.yaml, so nothing was written" in refused("chart", tmp_path)
    assert (files_in(tmp_path), len(list(tmp_path.iterdir()))) == (before, 2)
    assert "cannot write to" in refused("chart", tmp_path / "nodefacts.yaml")
    (tmp_path / "nodefacts.yaml").unlink()
    cli("chart", tmp_path)
    assert (tmp_path / "my-values.yaml").read_text() == "mine"
    assert_is_our_chart(tmp_path / "helm/nodefacts", "registry.example/nodefacts")


@pytest.mark.parametrize(
    "image", ["r.example/n:1", "https://r.example/n", "r.example/N", "a b", ""]
)
def test_an_image_that_is_no_repository_is_refused(image, tmp_path):
    assert "is not a repository" in refused("chart", tmp_path / "new", f"--image={image}")
    assert not (tmp_path / "new").exists()
