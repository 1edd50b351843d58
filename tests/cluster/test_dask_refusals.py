"""What a user is told when the cluster is not what it should be."""

import shutil
import socket
import subprocess
import sys

import pytest

import sweeprun
from sweeprun import cluster as cluster_package
from sweeprun.cluster import backend, client
from tests.cluster.dask_cluster import DaskCluster
from tests.support import REPO, is_alive, wait_until, write_worms

SCORING = "sh -c 'printf \"eprewmean\\n7\\n\" > $0/progress.csv' {dir}"


def shadowing(folder, path, text):
    """The environment of a process that finds this file before the installed one."""
    (folder / path).parent.mkdir(parents=True)
    (folder / path).write_text(text)
    return {"PYTHONPATH": f"{folder}:{REPO}"}


@pytest.mark.in_process
def test_unfit_workers_are_refused_by_name_and_the_scheduler_needs_no_sweeprun(tmp_path, cli):
    old = shadowing(tmp_path / "old", "mujoco-3.0.dist-info/METADATA", "Name: mujoco\nVersion: 3.0\n")
    bare = shadowing(tmp_path / "bare", "sweeprun/__init__.py", "raise ModuleNotFoundError('no sweeprun')")
    with DaskCluster(tmp_path / "cluster", env=bare) as cluster:
        launch = ("launch", *write_worms(tmp_path, 1), "--command", SCORING, "--cluster", cluster.address)
        cluster.add_worker("antique", env=old)
        cluster.add_worker("bare")
        cluster.wait_for_workers()
        message = cli(*launch, status=2).stderr
        assert "antique" in message and "mujoco 3.0 where the launcher has" in message
        assert not (tmp_path / "runs").exists()

        cluster.add_worker("fit", env={"PYTHONPATH": str(REPO)})
        cluster.wait_for_workers()
        notices = " ".join(cli(*launch).stderr.split())
        assert "The worker bare (tcp://127.0.0.1:" in notices and "cannot import sweeprun" in notices


def test_a_worker_that_cannot_start_runs_is_blamed_in_place_of_the_robot(tmp_path, monkeypatch):
    monkeypatch.setattr(backend, "_ALL_REFUSED_S", 0)
    fault = "import sys\nif 'sweeprun.train.command' in sys.orig_argv:\n    sys.exit('OSError: no libc')"
    (robot,) = write_worms(tmp_path, 1)
    with DaskCluster(tmp_path / "cluster") as cluster:
        cluster.add_worker("faulty", env=shadowing(tmp_path / "faulty", "sitecustomize.py", fault))
        with pytest.raises(sweeprun.SweeprunError, match=r"The worker faulty .* could not start"):
            sweeprun.launch([tmp_path / robot], command=SCORING, out=tmp_path / "out", cluster=cluster.address)
    assert sweeprun.read_results(tmp_path / "out")[0].status != "failed"


@pytest.mark.parametrize("listening", [False, True])
@pytest.mark.in_process
def test_an_unreachable_scheduler_is_a_usage_error(listening, tmp_path, cli, monkeypatch):
    monkeypatch.setattr(client, "_CONNECT_S", 2)
    with socket.create_server(("127.0.0.1", 0)) if listening else socket.socket() as port:
        if not listening:
            port.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{port.getsockname()[1]}"
        message = cli("launch", *write_worms(tmp_path, 1), "--cluster", address, status=2).stderr
    assert f"cannot reach a Dask scheduler at {address}" in message
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("cluster", "words"),
    [
        ("", "a host and a port"),
        ("tcp://127.0.0.1", "a host and a port"),
        ("127.0.0.1:port", "a host and a port"),
        ("127.0.0.1:99999", "a host and a port"),
        ("pigeon://127.0.0.1:1", "pigeon"),
        ("absent.json", "holds no scheduler's address"),
        (8786, "address or a Client"),
    ],
)
def test_what_is_no_cluster_is_a_usage_error(cluster, words):
    with pytest.raises(sweeprun.UsageError, match=words):
        cluster_package.connect(cluster)


def test_without_dask_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(sweeprun.UsageError, match=r'pip install "\.\[dask\]"'):
        cluster_package.connect("tcp://127.0.0.1:1")


def test_a_sweep_on_one_machine_imports_no_dask(tmp_path):
    (robot,) = write_worms(tmp_path, 1)
    program = (
        "import sys, sweeprun, sweeprun.cli.main\n"
        f"assert sweeprun.launch([{robot!r}], command={SCORING!r})[0].eprewmean == 7\n"
        "assert not {'dask', 'distributed', 'sweeprun.cluster'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls_comes_from_dasks_configuration_and_a_lost_scheduler_ends_the_sweep(tmp_path, cli):
    pem = tmp_path / "cluster.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=sweep -days 1"
    subprocess.run([*request.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    keys = ("CA_FILE", "SCHEDULER__CERT", "WORKER__CERT", "CLIENT__CERT")
    tls = {f"DASK_DISTRIBUTED__COMM__TLS__{key}": str(pem) for key in keys}
    with DaskCluster(tmp_path / "cluster", env=tls, protocol="tls") as cluster:
        cluster.add_worker("secure")
        launch = ("launch", *write_worms(tmp_path, 1), "--cluster", cluster.address)
        assert cluster.address.startswith("tls://")
        assert "certificates" in cli(*launch, status=2).stderr

        launcher = cli.start(*launch, "--command", "sh -c 'touch $0/$$; exec sleep 600' {dir}", env=cli.env | tls)
        (note,) = wait_until(lambda: list(tmp_path.glob("runs/runs/*/output/*")))
        cluster.scheduler.kill()
        message = launcher.communicate()[1]
        assert launcher.returncode == 1
        assert "is gone" in message and "Traceback" not in message
        wait_until(lambda: not is_alive(int(note.name)))
