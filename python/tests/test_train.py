"""What the scripts cannot compare with Ray: errors, and Gyre's own guarantees. It needs `gyre run`."""

import glob
import json
import os
import signal
import sys
import tempfile
import threading
import time
import types
from unittest import mock

import ray
from ray import train
from ray.train import Checkpoint, FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
from ray.train.data_parallel_trainer import DataParallelTrainer
from support import Case

import cloudpickle  # isort: skip

cloudpickle.register_pickle_by_value(sys.modules[__name__])


def rank():
    return train.get_context().get_world_rank()


def save(metrics, **files):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            with open(os.path.join(folder, name), "w") as file:
                file.write(text)
        train.report(metrics, Checkpoint.from_directory(folder))


class Training(Case):
    def fit(self, function, workers=2, failures=0, name="run", **scaling):
        run = RunConfig(name, self.folder, failure_config=FailureConfig(failures))
        return DataParallelTrainer(function, scaling_config=ScalingConfig(workers, **scaling), run_config=run).fit()

    def fails(self, pattern, function, **options):
        with self.assertRaisesRegex(TrainingFailedError, pattern) as caught:
            self.fit(function, **options)
        return caught.exception

    def test_an_exception_reaches_the_driver_with_its_traceback(self):
        def diverge():
            if rank() == 1:
                raise FloatingPointError("loss is NaN")
            train.report({})

        error = self.fails(r"(?s)Rank 1, on .*in diverge.*FloatingPointError: loss is NaN", diverge)
        self.assertEqual({1: FloatingPointError}, {r: type(e) for r, e in error.worker_failures.items()})

    def test_a_crash_is_named(self):
        self.fails("rank 0 .* signal 9", lambda: os.kill(os.getpid(), signal.SIGKILL), workers=1)
        self.fails("SystemExit: 3", lambda: sys.exit(3))

    def test_what_cannot_be_pickled_is_named(self):
        state = {"guard": threading.Lock()}
        with self.assertRaisesRegex(TypeError, "function, which holds state, which holds guard .a lock."):
            self.fit(lambda: state)
        self.assertEqual([], os.listdir(self.folder))

    def test_a_missing_module_is_not_tried_again(self):
        sys.modules["only_here"] = module = types.ModuleType("only_here")
        self.fails("lacks the module 'only_here'", lambda: module, failures=-1)

    def test_too_many_workers(self):
        self.fails("can never fit: it needs 5 workers", lambda: None, workers=5)
        self.fails("no two on one node", lambda: None, placement_strategy="STRICT_SPREAD")
        self.fails("no node has any ssd", lambda: None, resources_per_worker={"ssd": 1})

    def test_a_range_of_workers_takes_what_there_is(self):
        result = self.fit(lambda: train.report({"size": train.get_context().get_world_size()}), workers=(2, 9))
        self.assertEqual({"size": 4}, result.metrics)

    def test_workers_share_a_gpu(self):
        def seen():
            train.report({"gpus": ray.get_gpu_ids(), "free": ray.available_resources().get("GPU")})

        result = self.fit(seen, use_gpu=True, resources_per_worker={"GPU": 0.25})
        self.assertEqual({"gpus": ["0"], "free": 0.5}, result.metrics)

    def test_unequal_reports(self):
        def once_more():
            for _ in range(1 + rank()):
                train.report({})

        self.fails("rank . is at .*report equally often", once_more, failures=-1)

    def test_a_report_on_one_rank_while_another_reduces(self):
        def only_first():
            import torch

            if rank() == 0:
                train.report({})
            torch.distributed.all_reduce(torch.ones(1))

        with self.assertRaisesRegex(TrainingFailedError, "rank 0 has waited .* gone on to a collective"):
            run = RunConfig(storage_path=self.folder)
            train.torch.TorchTrainer(only_first, scaling_config=ScalingConfig(2), run_config=run).fit()

    def test_bad_reports(self):
        self.fails("a dict of metrics", lambda: train.report(0.5))
        self.fails("/nowhere is not a folder", lambda: train.report({}, Checkpoint("/nowhere")))
        self.fails("the limit is 3 MiB", lambda: train.report({"text": "x" * (4 << 20)}))
        self.fails("cannot name a folder", lambda: train.report({}, Checkpoint("."), checkpoint_dir_name="../out"))

    def test_files_of_one_name_and_empty_checkpoints(self):
        def function():
            save({"n": 1})
            save({"n": 2}, model=str(rank()))
            with train.get_checkpoint().as_directory() as folder:
                assert os.listdir(folder) == ["model"]
            assert [each.metrics for each in train.get_all_reported_checkpoints()] == [{"n": 1}, {"n": 2}]

        (empty, _), (both, _) = self.fit(function).best_checkpoints
        self.assertEqual([], os.listdir(empty.path))
        with open(os.path.join(both.path, "model")) as file:
            self.assertEqual("0", file.read())

    def test_a_worker_is_killed_right_after_each_report(self):
        def function():
            done = 0
            if checkpoint := train.get_checkpoint():
                with checkpoint.as_directory() as folder, open(f"{folder}/0") as file:
                    done = int(file.read())
            if done < 3:
                save({"done": done + 1}, **{str(rank()): str(done + 1)})
                os.kill(os.getpid(), signal.SIGKILL)

        result = self.fit(function, failures=3)
        self.assertEqual([1, 2, 3], [metrics["done"] for _, metrics in result.best_checkpoints])

    def test_a_killed_driver_loses_no_checkpoint_and_leaves_no_worker(self):
        driver = self.start("""
            import os, sys, tempfile, time
            from ray import train
            from ray.train.data_parallel_trainer import DataParallelTrainer

            def function():
                with tempfile.TemporaryDirectory() as folder:
                    open(f"{folder}/model", "w").close()
                    train.report({"n": 1}, train.Checkpoint(folder))
                print(os.getpid())
                time.sleep(1000)

            DataParallelTrainer(function, run_config=train.RunConfig("run", sys.argv[1])).fit()
        """)
        worker = driver.stdout.readline().split()[-1]
        with self.assertRaisesRegex(RuntimeError, "another run is writing"):
            self.fit(lambda: None)
        driver.kill()
        driver.stdout.read()  # it ends when its gyre processes have
        self.assertFalse(os.path.exists(f"/proc/{worker}"))
        result = self.fit(lambda: os.stat(train.get_checkpoint().path + "/model"))
        self.assertEqual({"n": 1}, result.metrics)

    def test_a_private_head_that_dies_ends_the_run(self):
        driver = self.start(
            """
            import os, sys, time, ray.train

            def function():
                with open(f"/proc/{os.getppid()}/stat") as supervisor:
                    os.kill(int(supervisor.read().split()[3]), 9)
                time.sleep(1000)

            try:
                run = ray.train.RunConfig("run", sys.argv[1])
                ray.train.data_parallel_trainer.DataParallelTrainer(function, run_config=run).fit()
            except RuntimeError as error:
                print(error)
        """,
            XDG_CACHE_HOME=self.folder,
        )
        self.assertIn("own head has ended", driver.stdout.read())

    def test_a_failing_callback_stops_the_workers(self):
        class Impatient(train.UserCallback):
            def after_report(self, run_context, metrics, checkpoint):
                raise KeyboardInterrupt

        def function(config):
            tempfile.tempdir = config["temporary"]
            save({}, model="")
            time.sleep(1000)

        with self.assertRaises(KeyboardInterrupt):
            run = RunConfig("run", self.folder, callbacks=[Impatient()])
            DataParallelTrainer(function, train_loop_config={"temporary": self.folder}, run_config=run).fit()
        self.assertEqual(["run"], os.listdir(self.folder))
        self.assertEqual(4, ray.available_resources()["CPU"])
        self.assertEqual(1, len(glob.glob(f"{self.folder}/run/checkpoint_*/model")))

    def test_workers_get_the_variables_of_the_script_and_of_the_runtime_env(self):
        self.enterContext(mock.patch.dict(os.environ, SET_LATE="$HOME", GIVEN="0", LOCAL_WORLD_SIZE="7"))
        result = DataParallelTrainer(
            lambda: train.report({name: os.environ[name] for name in ("SET_LATE", "GIVEN", "LOCAL_WORLD_SIZE")}),
            run_config=RunConfig(storage_path=self.folder, worker_runtime_env={"env_vars": {"GIVEN": "1"}}),
        ).fit()
        self.assertEqual({"SET_LATE": "$HOME", "GIVEN": "1", "LOCAL_WORLD_SIZE": "1"}, result.metrics)

    def test_a_mistyped_score_deletes_nothing(self):
        run = RunConfig("run", self.folder, checkpoint_config=train.CheckpointConfig(1, "accuracy"))
        with self.assertWarnsRegex(UserWarning, "no checkpoint has the metric 'accuracy'"):
            result = DataParallelTrainer(lambda: [save({"acc": n}, model="") for n in (9, 1)], run_config=run).fit()
        self.assertEqual(2, len(result.best_checkpoints))

    def test_a_thread_that_is_left_running(self):
        self.assertIsNone(self.fit(lambda: threading.Thread(target=time.sleep, args=[1000]).start()).error)

    def test_names_that_repeat_or_nest(self):
        def function():
            for number, name in enumerate(["last", "last/", "last/inner"]):
                with tempfile.TemporaryDirectory() as folder:
                    open(f"{folder}/{number}", "w").close()
                    train.report({}, Checkpoint(folder), name)

        run = RunConfig("run", self.folder, checkpoint_config=train.CheckpointConfig(1))
        self.assertEqual(["2"], os.listdir(DataParallelTrainer(function, run_config=run).fit().checkpoint.path))
        self.assertEqual(["0", "1", "inner"], sorted(os.listdir(f"{self.folder}/run/last")))

    def test_a_damaged_snapshot_is_left_alone(self):
        path = self.fit(lambda: save({}, model="")).path + "/checkpoint_manager_snapshot.json"
        with open(path, "w") as file:
            json.dump({}, file)
        with self.assertRaisesRegex(RuntimeError, "is damaged"):
            self.fit(lambda: None)

    def test_names_that_are_lacking_say_what_to_use(self):
        for code, advice in {
            "ray.remote": "out of scope",
            "from ray import put": "no object store",
            "import ray.serve": "gyre serve",
            "from ray.tune.search.optuna import OptunaSearch": "tpe",
            "ray.tune.run": "Tuner",
            "from ray.job_submission import JobSubmissionClient": "before ray.train",
            "ray.init(local_mode=True)": "local_mode",
            "ray.train.ScalingConfig(use_tpu=True)": "use_tpu",
            "ray.train.CheckpointConfig(checkpoint_frequency=2)": "report a checkpoint",
        }.items():
            with self.subTest(code), self.assertRaisesRegex(Exception, advice):
                exec(code)
        self.assertFalse(hasattr(ray, "remote"))

    def test_job_clients_get_the_installed_ray(self):
        code = "import ray; from ray.job_submission import JobStatus; print(JobStatus.FAILED, callable(ray.remote))"
        self.assertEqual("FAILED True\n", self.start(code).stdout.read())
