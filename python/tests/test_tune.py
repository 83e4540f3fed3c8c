"""What the scripts cannot compare with Ray: errors, and Gyre's own guarantees. It needs `gyre run`."""

import math
import os
import sys
import tempfile
import time

from ray import train, tune
from ray.train.data_parallel_trainer import DataParallelTrainer
from ray.tune.integration.ray_train import TuneReportCallback
from ray.tune.schedulers import ASHAScheduler, PopulationBasedTraining
from ray.tune.search import BasicVariantGenerator
from support import Case

import cloudpickle  # isort: skip

cloudpickle.register_pickle_by_value(sys.modules[__name__])


def grid(*values):
    return {"x": tune.grid_search(values)}


def count(config):
    """Adds x at each step, and saves the sum."""
    total = 0
    if checkpoint := train.get_checkpoint():
        total = checkpoint.get_metadata()["total"]
    while True:
        with tempfile.TemporaryDirectory() as folder:
            (checkpoint := train.Checkpoint(folder)).set_metadata({"total": (total := total + config["x"])})
            train.report({"total": total}, checkpoint)


class Tuning(Case):
    def fit(self, function, space=None, run=None, **config):
        run = tune.RunConfig("search", self.folder, **run or {})
        return tune.Tuner(function, param_space=space, tune_config=tune.TuneConfig(**config), run_config=run).fit()

    def test_a_trainer_is_tuned_and_stopped(self):
        trainer = DataParallelTrainer(count, train_loop_config={"x": 0, "kept": 1})
        space = {"train_loop_config": {"x": 2}, "scaling_config": train.ScalingConfig(tune.grid_search([1, 2]))}
        results = self.fit(trainer, space, {"stop": {"total": 6}})
        self.assertEqual([[2, 4, 6]] * 2, [list(result.metrics_dataframe["total"]) for result in results])
        self.assertEqual({"total": 6}, results[1].checkpoint.get_metadata())
        self.assertEqual(6, train.Result.from_path(results[1].path).metrics["total"])

    def test_a_trial_counts_on_from_where_its_trainer_resumes(self):
        def function(config):
            run = train.RunConfig("inner", config["storage"], callbacks=[TuneReportCallback()])
            DataParallelTrainer(count, train_loop_config={"x": 1}, run_config=run).fit()

        for last, want in (2, [1, 2]), (4, [3, 4]):
            (result,) = self.fit(function, {"storage": self.folder}, {"stop": {"total": last}})
            self.assertEqual(want, list(result.metrics_dataframe["training_iteration"]))

    def test_a_seed_repeats_the_draws(self):
        space = {"a": tune.randn(), "b": [tune.lograndint(1, 100)], "c": tune.choice([{"d": tune.uniform(0, 0)}])}
        first, second = (
            [r.config for r in self.fit(len, space, num_samples=3, search_alg=BasicVariantGenerator(random_state=1))]
            for _ in range(2)
        )
        self.assertEqual(first, second)
        self.assertEqual((3, {"d": 0}), (len({config["a"] for config in first}), first[0]["c"]))

    def test_tpe_with_a_returned_score(self):
        options = {"mode": "min", "search_alg": "tpe", "num_samples": 40, "reuse_actors": True}
        results = self.fit(lambda config: abs(config["x"] - 3), {"x": tune.uniform(-50, 50)}, **options)
        self.assertEqual(40, results.num_terminated)
        self.assertEqual(min(r.metrics["_metric"] for r in results), results.get_best_result().metrics["_metric"])

    def test_processes_are_shared_only_if_asked(self):
        def function(config):
            assert config["x"] != 2 and tune.get_checkpoint() is None
            count(config)

        for reuse, processes in (False, 4), (True, 2):
            options = {"reuse_actors": reuse, "max_concurrent_trials": 1}
            results = self.fit(function, grid(0, 1, 2, 3, 4), {"stop": {"training_iteration": 2}}, **options)
            self.assertEqual([0, 2, None, 6, 8], [result.metrics.get("total") for result in results])
            self.assertEqual(processes, len({r.metrics["pid"] for r in results if not r.error}))

    def test_nan_and_silence_are_no_errors(self):
        def function(config):
            return config["x"] and {"loss": config["x"]}

        results = self.fit(function, grid(math.nan, None, 2, 1), metric="loss", mode="min")
        self.assertEqual((0, {"x": 1}), (results.num_errors, results.get_best_result().config))

    def test_a_metric_that_is_not_reported(self):
        with self.assertRaisesRegex(ValueError, "reported no 'loss'.*total"):
            self.fit(count, grid(1, 2), scheduler=ASHAScheduler(metric="loss", mode="min"))

    def test_every_trial_fails(self):
        results = self.fit(lambda config: 1 / 0, grid(1, 2), mode="min")
        self.assertEqual([ZeroDivisionError] * 2, [type(error) for error in results.errors])
        with self.assertRaisesRegex(RuntimeError, "2 failed"):
            results.get_best_result()

    def test_fail_fast(self):
        run = {"failure_config": tune.FailureConfig(fail_fast=True)}
        self.assertEqual(1, len(self.fit(lambda config: 1 / 0, grid(1, 2), run, max_concurrent_trials=1)))

    def test_a_trial_that_can_never_fit(self):
        self.assertIn("can never fit", str(self.fit(tune.with_resources(len, {"gpu": 2})).errors[0]))

    def test_a_trial_restarts_from_its_checkpoint(self):
        def function(config):
            if not tune.get_checkpoint():
                (checkpoint := tune.Checkpoint(tempfile.mkdtemp(dir="."))).set_metadata({"total": 10})
                tune.report({"total": 10}, checkpoint=checkpoint)
                tune.report({"total": -1})
                os._exit(1)
            count(config)

        run = {"failure_config": tune.FailureConfig(1), "stop": {"training_iteration": 3}}
        frame = self.fit(function, {"x": 1}, run)[0].metrics_dataframe
        self.assertEqual(([10, -1, 11, 12], [1, 2, 2, 3]), (list(frame["total"]), list(frame["training_iteration"])))

    def test_the_time_runs_out(self):
        for seconds in 0.01, 0.03, 0.2:  # so that it finds trials at different stages
            results = self.fit(lambda config: time.sleep(1000), num_samples=-1, time_budget_s=seconds)
            self.assertEqual((0, len(results)), (results.num_errors, results.num_terminated))

    def test_a_stopper_ends_the_search(self):
        class Enough(tune.Stopper):
            seen = 0

            def __call__(self, trial_id, result):
                self.seen += 1
                return False

            def stop_all(self):
                return self.seen >= 3

        results = self.fit(count, grid(1, 2), {"stop": Enough()}, max_concurrent_trials=1)
        self.assertEqual([3], [result.metrics["total"] for result in results])

    def test_pbt_keeps_what_others_will_copy(self):
        scheduler = PopulationBasedTraining("training_iteration", "total", "max", 2, hyperparam_mutations={"x": [9]})
        run = {"stop": {"training_iteration": 5}, "checkpoint_config": tune.CheckpointConfig(1)}
        results = self.fit(count, grid(3, 1), run, scheduler=scheduler, max_concurrent_trials=1)
        self.assertEqual([33, 33], [result.metrics["total"] for result in results])
        for result in results:
            self.assertEqual(1, sum(name.startswith("checkpoint_") for name in os.listdir(result.path)))

    def test_pbt_ends_with_what_each_trial_has_trained(self):
        def two_steps(config):
            for step in () if tune.get_checkpoint() else (1, 2):
                (checkpoint := tune.Checkpoint(tempfile.mkdtemp(dir="."))).set_metadata(config)
                tune.report({"total": step * config["x"]}, checkpoint=checkpoint)

        scheduler = PopulationBasedTraining("training_iteration", "total", "max", 2, hyperparam_mutations={"x": [9]})
        results = self.fit(two_steps, grid(3, 1), {"checkpoint_config": tune.CheckpointConfig(1)}, scheduler=scheduler)
        self.assertEqual([({"x": 3},) * 2, ({"x": 1},) * 2], [(r.config, r.checkpoint.get_metadata()) for r in results])

    def test_asha_on_a_count_of_tokens(self):
        def function(config):
            for step in range(1, 9):
                tune.report({"tokens": step * 10**9, "loss": config["x"]})

        scheduler = ASHAScheduler("tokens", "loss", "min", max_t=8e9, grace_period=2e9)
        results = self.fit(function, grid(1, 2), scheduler=scheduler, max_concurrent_trials=1)
        self.assertEqual([8, 2], [result.metrics["training_iteration"] for result in results])

    def test_a_killed_search_repeats_no_finished_trial(self):
        code = """
            import os, sys, tempfile, time
            from ray import tune

            def function(config):
                print("began", config["x"], tune.get_checkpoint() is not None)
                with tempfile.TemporaryDirectory() as folder:
                    open(f"{folder}/model", "w").close()
                    tune.report({"x": config["x"]}, checkpoint=tune.Checkpoint(folder))
                if config["x"] == 1 and not tune.get_checkpoint():
                    print("waiting")
                    time.sleep(1000)

            if tune.Tuner.can_restore(path := sys.argv[1] + "/search"):
                tuner = tune.Tuner.restore(path, function)
            else:
                tuner = tune.Tuner(
                    function,
                    param_space={"x": tune.grid_search([0, 1, 2])},
                    tune_config=tune.TuneConfig(max_concurrent_trials=1),
                    run_config=tune.RunConfig("search", sys.argv[1]),
                )
            print([result.metrics["training_iteration"] for result in tuner.fit()])
        """
        first = self.start(code)
        self.assertTrue(any("waiting" in line for line in first.stdout))
        first.kill()
        first.stdout.read()
        lines = [line.split(") ")[-1] for line in self.start(code).stdout.read().splitlines()]
        self.assertEqual(["began 1 True", "began 2 False", "[1, 2, 1]"], lines)

    def test_text_stays_text(self):
        (result,) = self.fit(lambda config: {"note": "=1+1"}, grid("../a b"))
        self.assertEqual(self.folder + "/search", os.path.dirname(result.path))
        with open(result.path + "/progress.csv") as file:
            self.assertIn(",'=1+1,", file.read())

    def test_a_search_of_the_first_format_opens(self):
        path = os.path.join(os.path.dirname(__file__), "search-1")
        results = tune.Tuner.restore(path, len).get_results()
        self.assertEqual(({"x": 2}, 2), (results.get_best_result().config, len(results)))

    def test_bad_spaces(self):
        for make in lambda: tune.uniform(2, 1), lambda: tune.loguniform(0, 1), lambda: tune.choice([]):
            self.assertRaises(ValueError, make)
        with self.assertRaisesRegex(ValueError, "depend on each other"):
            self.fit(len, {"a": tune.sample_from(lambda c: c["b"]), "b": tune.sample_from(lambda c: c.config.a)})
        with self.assertRaisesRegex(RuntimeError, "the limit is 10000"):
            self.fit(len, grid(*range(200)), num_samples=100)
