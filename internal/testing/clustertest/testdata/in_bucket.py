"""Trains, resumes, tunes, restores and reads data, all in a bucket."""

import os
import sys
import tempfile

import pyarrow.fs
import pyarrow.parquet
import ray
from ray import train, tune
from ray.train.data_parallel_trainer import DataParallelTrainer

bucket = sys.argv[1]
filesystem, root = pyarrow.fs.FileSystem.from_uri(bucket)


def count_twice(config):
    count = 0
    if checkpoint := train.get_checkpoint():
        with checkpoint.as_directory() as folder, open(f"{folder}/inner/count") as file:
            count = int(file.read())
    for _ in range(2):
        with tempfile.TemporaryDirectory() as folder:
            os.mkdir(f"{folder}/inner")
            with open(f"{folder}/inner/count", "w") as file:
                file.write(str(count := count + 1))
            train.report({"count": count}, train.Checkpoint.from_directory(folder))


run = train.RunConfig("run", bucket, checkpoint_config=train.CheckpointConfig(num_to_keep=2))
for _ in range(2):
    result = DataParallelTrainer(count_twice, run_config=run).fit()
stored = train.Result.from_path(result.path, filesystem)
files = filesystem.get_file_info(pyarrow.fs.FileSelector(result.path, recursive=True))
assert sum(each.base_name == "count" for each in files) == 2
print("trained", [metrics["count"] for _, metrics in stored.best_checkpoints], result.checkpoint.filesystem.type_name)

run = tune.RunConfig("search", root, filesystem)
path = tune.Tuner(count_twice, param_space={"x": tune.grid_search([1, 2])}, run_config=run).fit().experiment_path
results = tune.Tuner.restore(path, count_twice, storage_filesystem=filesystem).fit()
with open(results[1].checkpoint.to_directory() + "/inner/count") as file:
    print("tuned", [len(each.metrics_dataframe) for each in results], file.read(), results.filesystem.type_name)

pyarrow.parquet.write_table(pyarrow.table({"x": range(10)}), f"{root}/rows/a.parquet", filesystem=filesystem)
print("rows", len(ray.data.read_parquet(bucket.replace("?", "/rows?")).take_all()))
