"""One script under real launchers. tests/c/test_launchers.c has more cases, by variables alone."""

import collections
import sys

import pytest

import wattspan
from launching import (
    TORCHRUN,
    TRAIN,
    environment,
    free_port,
    launch,
    only_report,
    only_run,
    reports,
    script,
    together,
)
from programs import WATTSPAN, checked
from stand_ins import Sysfs, steady

pytestmark = pytest.mark.extended

MPIRUNS = {
    "openmpi": ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"],
    "mpich": ["mpirun.mpich"],
}


@pytest.fixture
def train(tmp_path):
    return script(tmp_path, TRAIN)


def attempts(folder, name="step"):
    """The spans of that name, counted by (attempt, rank)."""
    spans = wattspan.RunReader(folder).spans()
    rows = zip(spans["name"], spans["attempt"], spans["rank"], strict=True)
    return collections.Counter((int(a), int(r)) for found, a, r in rows if found == name)


def assert_runs(runs_dir, *sizes):
    found = sorted(sorted(attempts(folder).items()) for folder in runs_dir.iterdir())
    assert found == [[((0, rank), 3) for rank in range(size)] for size in sorted(sizes)]
    assert {report["status"] for report in reports(runs_dir)} == {"finished"}


def static(port, *options):
    return [*TORCHRUN, "--master-addr=127.0.0.1", f"--master-port={port}", *options]


def node(port, index, *options):
    return static(port, "--nnodes=2", f"--node-rank={index}", "--nproc-per-node=2", *options)


def test_torchrun_in_a_row_on_one_port_and_through_a_shell_script(runs_dir, train, tmp_path):
    port = free_port()
    wrapper = script(tmp_path, f"{sys.executable} {train}\ntrue\n", "wrapper.sh")
    first = launch(*static(port, "--nproc-per-node=2", train))
    launch(*static(port, "--nproc-per-node=3", "--no-python", "sh", wrapper))
    assert "wattspan" not in first.stderr
    assert_runs(runs_dir, 2, 3)


def test_two_torchruns_at_once(runs_dir, train):
    together(
        *[[*TORCHRUN, "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2", train]] * 2
    )
    assert_runs(runs_dir, 2, 2)


def test_torchrun_as_two_nodes_twice_on_one_port(runs_dir, train):
    port = free_port()
    for _ in range(2):
        errors = together([*node(port, 0), train], [*node(port, 1), train])
        assert "WATTSPAN_RUN_ID" in errors
    assert_runs(runs_dir, 4, 4)


def test_torchrun_inside_srun(runs_dir, train):
    port = free_port()
    slurm = {"SLURM_JOB_ID": 77, "SLURM_STEP_ID": 0, "SLURM_NTASKS": 2}
    errors = together(
        *[["env", f"SLURM_PROCID={index}", *node(port, index), train] for index in range(2)],
        env=environment(**slurm),
    )
    assert "WATTSPAN_RUN_ID" not in errors
    assert only_run(runs_dir).name.startswith("slurm-77-")
    assert_runs(runs_dir, 4)


FAILS_ONCE = """
    import os, pathlib, sys, time, wattspan

    rank, marks = os.environ["RANK"], pathlib.Path(sys.argv[1])
    again = (marks / rank).exists()
    run = wattspan.init("job")
    for _ in range(3):
        with run.timer("step"):
            run.add_scalar("loss", float(again))
    run.flush()
    (marks / f"{rank}{'again' * again}").touch()
    while again and len(list(marks.glob("*again"))) < 2:
        time.sleep(0.02)
    while not again:
        if rank == "1" and (marks / "0").exists():
            os._exit(1)
        time.sleep(0.02)
"""


@pytest.mark.parametrize("nodes", [1, 2])
def test_an_elastic_restart_continues_the_run(runs_dir, tmp_path, nodes):
    agent = [
        *TORCHRUN,
        *(f"--nnodes={nodes}", f"--nproc-per-node={2 // nodes}", "--max-restarts=2"),
        *("--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{free_port()}", "--rdzv-id=elastic"),
        *("--local-addr=127.0.0.1", script(tmp_path, FAILS_ONCE), tmp_path),
    ]
    together(*[agent] * nodes)
    assert attempts(only_run(runs_dir)) == {(0, 0): 3, (0, 1): 3, (1, 0): 3, (1, 1): 3}
    assert only_report(runs_dir)["status"] == "finished"
    steps, _, values = wattspan.RunReader(only_run(runs_dir)).scalars("loss")
    assert list(zip(steps, values, strict=True)) == [(step, step // 3) for step in range(6)]


def test_the_rank_that_is_late_for_a_real_all_reduce_is_named(runs_dir, tmp_path):
    source = """
        import time, torch, torch.distributed as dist, wattspan

        dist.init_process_group("gloo")
        with wattspan.init("job") as run:
            dist.barrier()
            for step in range(40):
                with run.timer("step", step=step):
                    with run.timer("data", step=step):
                        time.sleep(0.06 if dist.get_rank() == 1 else 0.01)
                    with run.timer("all_reduce", step=step):
                        dist.all_reduce(torch.ones(8))
        dist.destroy_process_group()
    """
    launch(*static(free_port(), "--nproc-per-node=2", script(tmp_path, source)))
    slow = [row for row in only_report(runs_dir)["findings"] if row["kind"] == "slow_rank"]
    assert [(row["rank"], row["timer"]) for row in slow] == [(1, "data")]


def test_an_init_under_torchrun_joins_wattspan_run(runs_dir, train):
    launch(WATTSPAN, "run", "--", *static(free_port(), "--nproc-per-node=2", train))
    assert_runs(runs_dir, 2)
    report = only_report(runs_dir)
    assert (report["project"], report["ranks"]) == ("job", 2)


@pytest.mark.parametrize("mpi", MPIRUNS)
def test_mpirun_in_a_row_and_at_once(runs_dir, train, tmp_path, mpi):
    def job(size):
        # Two of Open MPI's launchers race to make and remove one session folder.
        private = tmp_path / f"session{size}"
        private.mkdir()
        return ["env", f"TMPDIR={private}", *MPIRUNS[mpi], "-n", size, sys.executable, train]

    assert "wattspan" not in launch(*job(4)).stderr
    together(job(2), job(3))
    assert_runs(runs_dir, 2, 3, 4)


@pytest.mark.parametrize("mpi", MPIRUNS)
def test_a_wrapper_around_each_mpi_rank(runs_dir, train, mpi):
    result = launch(*MPIRUNS[mpi], "-n", 3, WATTSPAN, "run", "--", sys.executable, train)
    assert result.stderr.count("wattspan report") == 1
    assert_runs(runs_dir, 3)


def test_mpich_with_a_proxy_for_each_host(runs_dir, train):
    hosts = ["-launcher", "fork", "-hosts", "a,b", "-localhost", "127.0.0.1"]
    launch(*MPIRUNS["mpich"], *hosts, "-n", 4, sys.executable, train)
    assert only_run(runs_dir).name.startswith("mpi-")
    assert_runs(runs_dir, 4)


def test_accelerate(runs_dir, train, tmp_path):
    options = ["--multi_gpu", "--num_processes=2", f"--main_process_port={free_port()}"]
    command = [sys.executable, "-m", "accelerate.commands.launch", *options, train]
    launch(*command, env=environment(HF_HOME=tmp_path / "settings"))
    assert_runs(runs_dir, 2)


def test_lightning_with_an_init_before_its_launch_and_one_after(runs_dir, tmp_path):
    source = """
        import wattspan
        from lightning.fabric import Fabric

        before = wattspan.init("job")
        fabric = Fabric(accelerator="cpu", devices=2, strategy="ddp")
        fabric.launch()
        for run in (before, wattspan.init("job")):
            for _ in range(3):
                with run.timer("step"):
                    fabric.barrier()
            run.finish()
        fabric.barrier()
    """
    launch(sys.executable, script(tmp_path, source))
    assert_runs(runs_dir, 2, 2)


WORK = """
    import wattspan

    def work(rank=None):
        with wattspan.init("job", rank=rank) as run:
            for _ in range(3):
                with run.timer("step"):
                    pass
"""


def test_spawn_with_rank_twice_beside_the_parents_own_run(runs_dir, tmp_path):
    main = """
    if __name__ == "__main__":
        import torch.multiprocessing

        work()
        torch.multiprocessing.spawn(work, nprocs=2)
        torch.multiprocessing.spawn(work, nprocs=3)
    """
    launch(sys.executable, script(tmp_path, WORK + main))
    assert_runs(runs_dir, 1, 2, 3)


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_sweep_by_multiprocessing_is_a_run_for_each_trial(runs_dir, tmp_path, method):
    main = f"""
    if __name__ == "__main__":
        import multiprocessing

        with multiprocessing.get_context("{method}").Pool(2) as pool:
            pool.map(work, [None] * 5, chunksize=1)
    """
    launch(sys.executable, script(tmp_path, WORK + main))
    assert_runs(runs_dir, *[1] * 5)


def test_an_init_in_a_ranks_worker_is_a_run_of_its_own(runs_dir, tmp_path):
    main = """
    if __name__ == "__main__":
        import multiprocessing

        work()
        for method in ("fork", "spawn"):
            worker = multiprocessing.get_context(method).Process(target=work)
            worker.start()
            worker.join()
            assert worker.exitcode == 0
    """
    command = [*MPIRUNS["mpich"], "-n", 2, sys.executable, script(tmp_path, WORK + main)]
    launch(*command, env=environment(WATTSPAN_RUN_ID="given"))
    assert_runs(runs_dir, 1, 1, 1, 1, 2)


def test_standalone_tasks(runs_dir, train):
    command = [*MPIRUNS["mpich"], "-n", 3, sys.executable, train]
    launch(*command, env=environment(WATTSPAN_STANDALONE=1))
    assert_runs(runs_dir, 1, 1, 1)


def test_an_id_that_another_launch_used_is_refused(runs_dir, train):
    command = [*MPIRUNS["mpich"], "-n", 2, sys.executable, train]
    launch(*command, env=environment(WATTSPAN_RUN_ID="given"))
    again = checked(command, status=None, env=environment(WATTSPAN_RUN_ID="given"))
    assert "FileExistsError" in again.stderr
    assert_runs(runs_dir, 2)


def test_a_slurm_requeue_continues_the_run(runs_dir, train):
    slurm = {"SLURM_JOB_ID": 77, "SLURM_STEP_ID": 0, "SLURM_NTASKS": 2}
    tasks = [["env", f"SLURM_PROCID={rank}", sys.executable, train] for rank in range(2)]
    together(*tasks, env=environment(**slurm))
    together(*tasks, env=environment(**slurm, SLURM_RESTART_COUNT=1))
    assert attempts(only_run(runs_dir)) == {(0, 0): 3, (0, 1): 3, (1, 0): 3, (1, 1): 3}
    assert list(wattspan.RunReader(only_run(runs_dir)).scalars("loss")[0]) == list(range(6))


def test_four_ranks_on_one_package_count_it_once(runs_dir, tmp_path):
    source = """
        import time, wattspan

        with wattspan.init("job") as run, run.timer("step"):
            time.sleep(2)
    """
    sysfs = Sysfs(tmp_path / "sys")
    sysfs.zone("intel-rapl:0", "package-0", steady(100))
    command = [*MPIRUNS["mpich"], "-n", 4, sys.executable, script(tmp_path, source)]
    with sysfs.running():
        launch(WATTSPAN, "run", "--", *command, env=environment(WATTSPAN_SYSFS=sysfs.root))
    report = only_report(runs_dir)
    assert (report["ranks"], len(report["channels"])) == (4, 1)
    assert report["joules"] == pytest.approx(100 * report["seconds"], rel=0.15)
    parts = report["timers"][0]["self_joules"] + report["untimed"]["joules"]
    assert parts == pytest.approx(report["joules"])
