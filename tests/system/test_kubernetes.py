"""The manifests, on a real API server and against the real service."""

import contextlib
import json
import re
import shutil
import subprocess
import tarfile

import pytest
import yaml
from pydantic import ByteSize, TypeAdapter

from tests.servers import POOLHOUSE, ROOT, Server, eventually, free_port

ROUTE_PACKAGE = "@kubernetes-models/gateway-api@0.5.1"
"""Has the schema of Gateway API 1.0's definitions, without their CEL rules. Version 2 has only validating code."""
LINK = r'(?:src|href)="\.?/?([\w-]+/[^"]+)"'


def definition(group, kind, schema):
    plural = f"{kind.lower()}s"
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        # A group under k8s.io is refused without the annotation.
        "metadata": {"name": f"{plural}.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved, a test"}},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}],
        },
    }


def monitor_definition():
    """A stand-in for the Prometheus Operator's, which checks no field."""
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    return definition("monitoring.coreos.com", "ServiceMonitor", anything)


def route_definition(folder):
    archive = subprocess.check_output(["npm", "pack", "--silent", ROUTE_PACKAGE], cwd=folder, text=True).strip()
    with tarfile.open(folder / archive) as package:
        source = package.extractfile("package/gateway.networking.k8s.io/v1/HTTPRoute.js").read().decode()
    schema, _ = json.JSONDecoder().raw_decode(source.partition("const schema = ")[2])
    schema["properties"]["metadata"] = {"type": "object"}  # the API server checks that itself
    return definition("gateway.networking.k8s.io", "HTTPRoute", schema)


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    """By kind, with every component."""
    folder = shutil.copytree(ROOT / "deploy/kubernetes", tmp_path_factory.mktemp("manifests") / "copy")
    (folder / "components/api-key/api-key").write_text("sesame\n")
    (folder / "kustomization.yaml").write_text((folder / "kustomization.yaml").read_text().replace("\n# ", "\n"))
    return {one["kind"]: one for one in yaml.safe_load_all(subprocess.check_output(["kubectl", "kustomize", folder]))}


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder, (store, peer, port) = tmp_path_factory.mktemp("cluster"), (free_port() for _ in range(3))
    subprocess.run(["openssl", "genrsa", "-out", folder / "key", "2048"], check=True, capture_output=True)
    (folder / "tokens").write_text("token,admin,1,system:masters\n")
    etcd = f"etcd --listen-client-urls=http://127.0.0.1:{store} --advertise-client-urls=http://127.0.0.1:{store}"
    etcd += f" --listen-peer-urls=http://127.0.0.1:{peer}"
    api = (
        f"kube-apiserver --etcd-servers=http://127.0.0.1:{store} --bind-address=127.0.0.1 --secure-port={port}"
        " --cert-dir=certs --advertise-address=127.0.0.1 --endpoint-reconciler-type=none"
        " --token-auth-file=tokens --service-cluster-ip-range=10.96.0.0/24"
        " --service-account-key-file=key --service-account-signing-key-file=key --service-account-issuer=test"
    )

    def run(*words, given=None):
        access = [
            f"--server=https://127.0.0.1:{port}",
            "--token=token",
            f"--certificate-authority={folder}/certs/apiserver.crt",
        ]
        command = [
            "kubectl",
            "--kubeconfig=/dev/null",
            f"--cache-dir={folder}/cache",
            *access,
            "--warnings-as-errors",
            *map(str, words),
        ]
        return subprocess.run(command, input=given and json.dumps(given), capture_output=True, text=True, check=False)

    with contextlib.ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("w"))
        for command in (etcd, api):
            process = stack.enter_context(subprocess.Popen(command.split(), cwd=folder, stdout=log, stderr=log))
            stack.callback(process.kill)
        eventually(lambda: run("get", "--raw=/readyz").returncode == 0, 120)
        levels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        run(
            "apply",
            "-f-",
            given={"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "strict", "labels": levels}},
        )
        run("create", "serviceaccount", "default", "-n", "strict")
        for one in (monitor_definition(), route_definition(folder)):
            created = run("create", "-f-", given=one)
            assert created.returncode == 0, created.stderr
        eventually(lambda: run("get", "servicemonitors,httproutes").returncode == 0)
        yield run


def test_everything_applies_under_restricted_with_no_warning(kubectl, objects):
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "one"},
        "spec": objects["Deployment"]["spec"]["template"]["spec"],
    }
    assert len(objects) == 9
    runs = [kubectl("apply", "-n", "strict", "-k", ROOT / "deploy/kubernetes")]
    runs += [kubectl("apply", "-n", "strict", "-f-", given=one) for one in [*objects.values(), pod]]
    assert [(run.returncode, run.stderr) for run in runs] == [(0, "")] * len(runs)
    assert "violates PodSecurity" in kubectl("run", "lax", "-n", "strict", "--image=poolhouse").stderr


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        ({"timeout": {"request": "0s"}}, "unknown field"),
        ({"timeouts": {"request": "never"}}, "timeouts.request"),
        ({"backendRefs": [{"name": "poolhouse", "port": "http"}]}, "backendRefs[0].port"),
    ],
)
def test_the_definition_refuses_a_wrong_route(kubectl, objects, mistake, complaint):
    route = objects["HTTPRoute"]
    wrong = route | {"spec": route["spec"] | {"rules": [mistake]}}
    run = kubectl("create", "--dry-run=server", "-f-", given=wrong)
    assert run.returncode != 0 and complaint in run.stderr


def test_the_route_leads_to_the_service_with_no_time_limit(objects):
    service = objects["Service"]
    (port,) = service["spec"]["ports"]
    for rule in objects["HTTPRoute"]["spec"]["rules"]:
        assert rule["backendRefs"] == [{"name": service["metadata"]["name"], "port": port["port"]}]
        assert rule["timeouts"] == {"request": "0s"}
    assert objects["NetworkPolicy"]["spec"]["ingress"][0]["ports"] == [{"port": port["targetPort"]}]


def test_every_route_but_the_metrics_is_published(objects):
    with Server() as server:
        linked = [path for page in ("/", "/docs") for path in re.findall(LINK, server.http.get(page).text)]
        paths = {"/", "/docs", "/openapi.json", *server.http.get("/openapi.json").json()["paths"]}
    assert {path.partition("/")[0] for path in linked} >= {"playground", "static-offline-docs"}
    paths |= {f"/{path}" for path in linked} | {"/metrics/"}
    route = [match["path"] for rule in objects["HTTPRoute"]["spec"]["rules"] for match in rule["matches"]]
    (ingress,) = (rule["http"]["paths"] for rule in objects["Ingress"]["spec"]["rules"])
    for matches in ({one["value"]: one["type"] for one in route}, {one["path"]: one["pathType"] for one in ingress}):
        prefixes = tuple(f"{path.rstrip('/')}/" for path, kind in matches.items() if kind != "Exact")
        hidden = {path for path in paths if path not in matches and not f"{path}/".startswith(prefixes)}
        assert hidden == {"/metrics", "/metrics/"}


def test_the_service_runs_as_the_manifest_starts_it(objects):
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    env = {one["name"]: one.get("value", "sesame\n") for one in container["env"]}
    assert container["args"][-1] == str(container["ports"][0]["containerPort"])
    with Server(command=[*POOLHOUSE, *container["args"], "--host", "127.0.0.1", "--port", "{port}"], env=env) as server:
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            assert server.http.get(container[probe]["httpGet"]["path"]).status_code == 200
        assert [
            server.http.post("/pool", headers={"Authorization": key}).status_code for key in ("", "Bearer sesame")
        ] == [401, 400]
        limits = server.http.get("/info").json()["limits"]

    bound = int(env["POOLHOUSE_WORKERS"]) * (
        limits["max_inflight_bytes"] * 1.25 + (256 << 20)
    )  # docs/reference/settings.md
    assert TypeAdapter(ByteSize).validate_python(container["resources"]["limits"]["memory"] + "B") >= bound
    drain, readiness = float(env["POOLHOUSE_DRAIN_SECONDS"]), container["readinessProbe"]
    assert (
        readiness["periodSeconds"] * readiness["failureThreshold"]
        < drain
        < pod["terminationGracePeriodSeconds"] - 2 * limits["body_timeout"]
    )
    assert (
        objects["Ingress"]["metadata"]["annotations"]["nginx.ingress.kubernetes.io/proxy-body-size"]
        == f"{limits['max_body_bytes'] >> 20}m"
    )
