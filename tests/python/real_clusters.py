"""Ray Train and Slurm for real. `make test-clusters` runs this file, as root, in a network
namespace that has only loopback. Its name keeps it out of `make test`."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from launching import TORCHRUN, TRAIN, calls, environment, eventually, launch, reports, script
from programs import WATTSPAN, checked


@pytest.fixture(scope="module", autouse=True)
def only_loopback():
    interfaces = checked(["ip", "-brief", "link", "show", "up"]).stdout.splitlines()
    assert [line.split()[0] for line in interfaces] == ["lo"], "run this by `make test-clusters`"


def shapes(runs_dir):
    return sorted((r["ranks"], r["status"], calls(r)["step"]) for r in reports(runs_dir))


RAY_TRAIN = """
    import sys

    import ray
    from ray._private.node import Node
    from ray.train import RunConfig, ScalingConfig
    from ray.train.torch import TorchTrainer

    def train(options):
        import wattspan

        with wattspan.init("job", **options) as run:
            for _ in range(3):
                with run.timer("step"):
                    pass

    # The dashboard's process asks cloud metadata services where it is, even with statistics off.
    Node.start_api_server = lambda *_, **__: None
    temporary, runs = sys.argv[1:]
    ray.init(num_cpus=4, object_store_memory=100 << 20, _temp_dir=temporary)
    for options in ({"dir": runs}, {"dir": runs}, {}):
        TorchTrainer(
            train,
            train_loop_config=options,
            scaling_config=ScalingConfig(num_workers=2),
            run_config=RunConfig(storage_path=f"{temporary}/results"),
        ).fit()
"""


def test_each_fit_of_ray_train_is_one_run(tmp_path, runs_dir, monkeypatch):
    monkeypatch.delenv("WATTSPAN_DIR")
    # The second makes Ray use loopback, rather than look for a route to the internet.
    variables = environment(RAY_USAGE_STATS_ENABLED=0, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0)
    with tempfile.TemporaryDirectory() as temporary:  # short, as it holds sockets
        job = script(tmp_path, RAY_TRAIN)
        result = launch(sys.executable, job, temporary, runs_dir, env=variables, cwd=tmp_path)
        (moved,) = Path(temporary).glob("session_2*/**/wattspan-runs")
        assert shapes(runs_dir) == [(2, "finished", 3)] * 2
        assert shapes(moved) == [(2, "finished", 3)]
    assert "set WATTSPAN_DIR" in result.stderr and "WATTSPAN_RUN_ID" not in result.stderr


SLURM_CONF = """
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
NodeName=localhost CPUs=8
PartitionName=all Nodes=ALL Default=YES
"""


@pytest.fixture(scope="module")
def slurm():
    """The path of the configuration of a one-node cluster that is up."""
    assert socket.gethostname() == "localhost", "run this by `make test-clusters`"
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        conf = folder / "slurm.conf"
        conf.write_text(SLURM_CONF.format(folder=folder))
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # v2 calls on systemd
        (folder / "munge.key").write_bytes(os.urandom(64))
        variables = {"PATH": f"{os.environ['PATH']}:/usr/sbin", "SLURM_CONF": str(conf)}

        def start(*command):
            daemon = stack.enter_context(subprocess.Popen(command, env=variables))
            stack.callback(daemon.terminate)

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        eventually((folder / "munge.socket").exists)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        eventually(lambda: "idle" in checked(["sinfo"], status=None, env=variables).stdout)
        yield conf


@pytest.fixture
def sbatch(slurm, tmp_path):
    """Runs a batch script, in which $TRAIN trains, to its end."""

    def submit(text, *options):
        train = f"{sys.executable} {script(tmp_path, TRAIN)}"
        variables = environment(SLURM_CONF=slurm, TRAIN=train)
        job = script(tmp_path, f"#!/bin/sh -e\n{text}\n", "job.sh")
        launch("sbatch", "--open-mode=append", *options, job, env=variables, cwd=tmp_path)
        eventually(lambda: not launch("squeue", "--noheader", env=variables).stdout, 300)
        output = "".join(path.read_text() for path in tmp_path.glob("slurm-*.out"))
        assert "Warning" not in output and "Traceback" not in output, output

    return submit


def test_each_step_is_a_run(sbatch, runs_dir):
    sbatch("$TRAIN; srun $TRAIN; srun -n2 --mpi=pmi2 $TRAIN", "--ntasks=3")
    assert shapes(runs_dir) == [(1, "finished", 3), (2, "finished", 3), (3, "finished", 3)]


def test_each_element_of_an_array_is_a_run(sbatch, runs_dir):
    sbatch("srun $TRAIN", "--ntasks=2", "--array=0-2")
    assert shapes(runs_dir) == [(2, "finished", 3)] * 3


def test_a_requeue_continues_the_run(sbatch, runs_dir):
    requeue = '[ -n "$SLURM_RESTART_COUNT" ] || { scontrol requeue $SLURM_JOB_ID; sleep 60; }'
    sbatch(f"srun $TRAIN\n{requeue}", "--ntasks=2", "--requeue")
    assert shapes(runs_dir) == [(2, "finished", 6)]
    assert len(list(runs_dir.glob("slurm-*/rank-?.1.wsp"))) == 2


def test_a_wrapper_around_each_task(sbatch, runs_dir):
    sbatch(f"srun {WATTSPAN} run -- $TRAIN", "--ntasks=2")
    assert shapes(runs_dir) == [(2, "finished", 3)]


def test_torchrun_inside_srun(sbatch, runs_dir):
    torchrun = " ".join([*TORCHRUN, "--standalone --local-addr=127.0.0.1 --nproc-per-node=2"])
    sbatch(f"srun {torchrun} --no-python $TRAIN", "--ntasks=1")
    assert shapes(runs_dir) == [(2, "finished", 3)]
