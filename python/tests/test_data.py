"""Tests of gyre_ray.data. Sharding is compared with the same steps on a plain list."""

import itertools
import os
import pickle
import random
import shutil
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import pyarrow as pa
from gyre_ray import data
from pyarrow import csv, fs, parquet


def ids(batches: Iterable[Any]) -> list[int]:
    return [i for batch in batches for i in batch["id"].tolist()]


def shards(dataset: data.Dataset, world_size: int) -> list[data.DataIterator]:
    sent = cloudpickle.dumps(dataset)
    return [pickle.loads(sent)._shard(rank, world_size, None) for rank in range(world_size)]


class InFolder(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp()).resolve()
        self.addCleanup(shutil.rmtree, self.folder)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.folder)


class Sharding(InFolder):
    def source(self, draw: random.Random, count: int) -> data.Dataset:
        bounds = [0, *sorted(draw.randint(0, count) for _ in range(2)), count]
        tables = [pa.table({"id": np.arange(a, b)}) for a, b in itertools.pairwise(bounds)]
        names = [f"{index}.parquet" for index in range(3)]
        match draw.randrange(4):
            case 0:
                return data.range(count)
            case 1:
                return data.from_arrow(tables)
            case 2:
                for table, name in zip(tables, names, strict=True):
                    parquet.write_table(table, name, row_group_size=draw.randint(20, 99))
                return data.read_parquet(names)
            case _:
                for table, name in zip(tables, names, strict=True):
                    csv.write_csv(table, name)
                return data.read_csv(names)

    def step(self, draw: random.Random, dataset: data.Dataset, want: list[int]) -> tuple[data.Dataset, list[int]]:
        k = draw.randint(2, 7)
        match draw.randrange(9):
            case 0:
                return dataset.map(lambda row: {"id": row["id"] + k}), [i + k for i in want]
            case 1:
                return dataset.filter(lambda row: row["id"] % k), [i for i in want if i % k]
            case 2:
                return dataset.flat_map(lambda r: [r] * (r["id"] % 3)), [i for i in want for _ in range(i % 3)]
            case 3:
                kept = dataset.map_batches(lambda b: {"id": b["id"][b["id"] % 50 > k * 5]}, batch_size=k * 4)
                return kept, [i for i in want if i % 50 > k * 5]
            case 4:
                return dataset.random_shuffle(seed=k), want
            case 5:
                return dataset.randomize_block_order(seed=k), want
            case 6:
                return dataset.repartition(k), want
            case 7:
                return dataset.limit(k * 30), ids(dataset.iter_batches())[: k * 30]
            case _:
                return dataset.split_at_indices([k * 3])[1], ids(dataset.iter_batches())[k * 3 :]

    def test_every_row_once_in_equal_numbers_of_batches(self) -> None:
        for seed in range(200):
            with self.subTest(seed=seed):
                draw = random.Random(seed)
                want = list(range(draw.choice([draw.randint(0, 12), draw.randint(0, 600)])))
                dataset = self.source(draw, len(want))
                for _ in range(draw.randint(0, 4)):
                    dataset, want = self.step(draw, dataset, want)
                if draw.random() < 0.3:
                    dataset = dataset.random_shuffle().map_batches(lambda batch: batch)
                world_size, size = draw.randint(1, 4), draw.choice([2, 3, 8, 64])
                buffer = draw.choice([None, 20])
                loops = [
                    shard.iter_batches(batch_size=size, local_shuffle_buffer_size=buffer)
                    for shard in shards(dataset, world_size)
                ]
                if 0 < len(want) < world_size:
                    for loop in loops:
                        self.assertRaisesRegex(ValueError, "cannot be divided", list, loop)
                    continue
                for _ in range(2):
                    ranks = [list(loop) for loop in loops]
                    batches = list(itertools.chain(*ranks))
                    self.assertEqual(sorted(ids(batches)), sorted(want))
                    self.assertEqual({len(rank) for rank in ranks}, {-(-len(want) // (world_size * size))})
                    self.assertTrue(all(0 < len(batch["id"]) <= size for batch in batches))

    def test_batch_sizes(self) -> None:
        cases: list[tuple[int, dict[str, Any], list[list[int]]]] = [
            (1024, {"batch_size": 512}, [[512], [512]]),
            (1025, {"batch_size": 512}, [[257, 256], [256, 256]]),
            (1025, {"batch_size": 500}, [[500, 13], [500, 12]]),
            (1023, {"batch_size": 512, "drop_last": True}, [[], []]),
            (1025, {"batch_size": None}, [[513], [512]]),
            (3, {"batch_size": 1, "drop_last": True}, [[1], [1]]),
        ]
        for count, options, want in cases:
            got = [[len(b["id"]) for b in shard.iter_batches(**options)] for shard in shards(data.range(count), 2)]
            self.assertEqual(got, want)
        for shard in shards(data.range(3), 2):
            self.assertRaisesRegex(ValueError, "larger batch_size", list, shard.iter_batches(batch_size=1))

    def test_a_rank_maps_only_its_rows(self) -> None:
        seen: list[int] = []

        def note(row: dict[str, int]) -> dict[str, int]:
            seen.append(row["id"])
            return row

        noted = data.range(4096).map(note)
        keeping = noted.map_batches(lambda batch: batch, udf_modifying_row_count=False)
        filtered = noted.filter(lambda row: True)
        cases = [(noted.random_shuffle(), 0), (noted.limit(4096), 0), (keeping, 0), (filtered, 4096)]
        for dataset, counting in cases:
            shard = dataset._shard(2, 4, None)
            for want in (counting + 1024, 1024):
                seen.clear()
                list(shard.iter_batches())
                self.assertEqual(len(seen), want)

    def test_only_unseeded_shuffles_differ_between_epochs(self) -> None:
        for seed in (None, 1):
            for dataset in (
                data.range(9999).random_shuffle(seed=seed),
                data.range(99).randomize_block_order(seed=seed),
            ):
                loop = dataset._shard(0, 2, None).iter_batches()
                self.assertEqual(len({tuple(ids(loop)) for _ in range(4)}) == 1, seed is not None)

    def test_splits_never_mix(self) -> None:
        train, test = data.range(100).train_test_split(0.2, shuffle=True)
        held_out = ids(test.iter_batches())
        loops = [shard.iter_batches() for shard in shards(train, 2)]
        for _ in range(2):
            self.assertEqual(sorted(ids(itertools.chain(*loops)) + held_out), list(range(100)))

    def test_a_filter_that_changes_its_mind(self) -> None:
        calls = itertools.count()
        shard = data.range(100).filter(lambda row: next(calls) < 100)._shard(1, 2, None)
        self.assertRaisesRegex(RuntimeError, "materialize", list, shard.iter_batches())

    def test_a_limit_ends_an_endless_source(self) -> None:
        dataset = data.from_torch(itertools.count()).filter(lambda row: True).limit(10)
        self.assertEqual(len(dataset._shard(1, 2, None).materialize().to_pandas()), 5)


class Files(InFolder):
    def test_partitions_columns_and_filesystems(self) -> None:
        pd.DataFrame({"x": [1, 2], "year": [2023, 2024]}).to_parquet("t", partition_cols=["year"])
        Path("t/_SUCCESS").touch()
        want = [{"x": 1, "year": "2023"}, {"x": 2, "year": "2024"}]
        bucket = fs.SubTreeFileSystem(str(self.folder), fs.LocalFileSystem())
        self.assertEqual(data.read_parquet(Path("t")).take_all(), want)
        self.assertEqual(data.read_parquet(f"file://{self.folder}/t").take_all(), want)
        self.assertEqual(data.read_parquet("mock://t", filesystem=bucket).take_all(), want)
        self.assertEqual(data.read_parquet("t", columns=["year"]).take(1), [{"year": "2023"}])
        self.assertEqual(data.read_parquet("t", partitioning=None, include_paths=True).columns(), ["x", "path"])
        self.assertRaisesRegex(ValueError, "no column 'y'", data.read_parquet("t", columns=["y"]).take)

    def test_another_working_folder(self) -> None:
        os.mkdir("driver")
        os.chdir("driver")
        Path("a.csv").write_text("id\n1\n2\n")
        sent = cloudpickle.dumps([data.read_csv("a.csv"), data.read_csv(os.path.abspath("a.csv"))])
        os.rename(self.folder / "driver", self.folder / "worker")
        for dataset in pickle.loads(sent):
            self.assertEqual(ids(dataset.iter_batches()), [1, 2])
        Path("a.csv").write_text("id\n1\n")
        self.assertRaisesRegex(OSError, "worker/a.csv has 5 bytes", pickle.loads(sent)[0].count)
        os.remove("a.csv")
        self.assertRaisesRegex(FileNotFoundError, "worker/a.csv", pickle.loads(sent)[0].count)

    def test_bad_files_are_named(self) -> None:
        os.mkdir("nothing")
        self.assertRaisesRegex(ValueError, "no files.*nothing", data.read_csv, "nothing")
        self.assertRaisesRegex(FileNotFoundError, "gone.parquet", data.read_parquet, "gone.parquet")
        texts = {
            "empty.csv": "",
            "ragged.csv": "a,b\n1\n",
            "twice.csv": "a,a\n1,2\n",
            "0.parquet": "",
            "1.parquet": "a",
        }
        for name, text in texts.items():
            Path(name).write_text(text)
            dataset = data.read_csv(name) if name.endswith("csv") else data.read_parquet(name)
            self.assertRaisesRegex(ValueError, name, dataset.count)

    def test_a_saved_index_is_not_a_feature(self) -> None:
        pd.DataFrame({"x": [1, 2, 3]}, index=[5, 1, 9]).to_parquet("t.parquet")
        self.assertEqual(list(data.read_parquet("t.parquet").to_pandas()), ["x"])

    def test_tensors_that_ray_wrote(self) -> None:
        for shape in (b"[2, 300]", pickle.dumps((2, 300))):
            metadata = {"ARROW:extension:name": b"ray.data.arrow_tensor_v2", "ARROW:extension:metadata": shape}
            schema = pa.schema([pa.field("x", pa.large_list(pa.int64()), metadata=metadata)])
            parquet.write_table(pa.table({"x": [list(range(600))]}, schema), "t.parquet")
            self.assertEqual(data.read_parquet("t.parquet").take_batch()["x"].shape, (1, 2, 300))

    def test_files_that_differ(self) -> None:
        for name, text in {"0.csv": "a,b\n", "1.csv": "a,b\n1,x\n", "2.csv": "a\n2.5\n"}.items():
            Path(name).write_text(text)
        self.assertEqual(data.read_csv(".").take_all(), [{"a": 1, "b": "x"}, {"a": 2.5, "b": None}])


class Batches(unittest.TestCase):
    def test_tensors_survive_every_format(self) -> None:
        for dtype, batch_format in itertools.product(["uint8", "float32", "bool"], ["numpy", "pandas", "pyarrow"]):
            with self.subTest(dtype=dtype, batch_format=batch_format):
                images = (np.arange(60) % 7).reshape(5, 3, 4).astype(dtype)
                dataset = data.from_numpy(images).map_batches(lambda b: b, batch_format=batch_format, batch_size=2)
                np.testing.assert_array_equal(dataset.map(lambda row: row).take_batch()["data"], images, strict=True)

    def test_ragged_tensors(self) -> None:
        dataset = data.range(3).map(lambda row: {"x": np.ones((row["id"] + 1, 2))})
        self.assertEqual([x.shape for x in dataset.take_batch()["x"]], [(1, 2), (2, 2), (3, 2)])

    def test_pandas_types_survive(self) -> None:
        frame = pd.DataFrame({"n": pd.array([1, None]), "c": pd.Categorical(["a", "b"]), "s": ["x", None]})
        frame["t"] = pd.to_datetime(["2024-01-01", "2024-01-02"])
        frame["z"] = frame["t"].dt.tz_localize("UTC")
        pd.testing.assert_frame_equal(data.from_pandas([frame[:1], frame[1:]]).to_pandas(), frame)

    def test_writing_to_a_batch_leaves_the_dataset_alone(self) -> None:
        def double(value: Any) -> Any:
            value["data"] *= 2
            return value

        source = data.from_numpy(np.ones((2, 2)))
        for dataset in (
            source.map(double),
            source.map_batches(double),
            source.map_batches(double, batch_format="pandas"),
        ):
            self.assertEqual([dataset.take_batch()["data"].sum() for _ in range(2)], [8, 8])

    def test_a_class_is_constructed_once_in_a_pass(self) -> None:
        class Number:
            def __init__(self, start: int) -> None:
                self.numbers = itertools.count(start)

            def __call__(self, batch: Any, times: int) -> Iterator[Any]:
                yield {"id": [next(self.numbers)] * times}

        dataset = data.range(6).map_batches(Number, batch_size=3, fn_constructor_args=[5], fn_args=[2], concurrency=2)
        self.assertEqual(ids(dataset.iter_batches()), [5, 5, 6, 6])

    def test_torch(self) -> None:
        import torch

        dataset = data.from_items([{"x": [[1, 2]], "y": 0}, {"x": [[3, 4]], "y": 1}])
        (batch,) = dataset._shard(0, 1, lambda: "meta").iter_torch_batches(dtypes={"x": torch.half, "y": torch.int32})
        self.assertEqual((batch["x"].shape, batch["x"].dtype, batch["y"].device.type), ((2, 1, 2), torch.half, "meta"))
        (labels,) = dataset._shard(0, 1, lambda: "meta").iter_torch_batches(collate_fn=lambda b: torch.tensor(b["y"]))
        self.assertEqual(labels.device.type, "meta")
        self.assertRaisesRegex(TypeError, "'item'.*collate_fn", list, data.from_items(["a"]).iter_torch_batches())
        pairs = data.from_torch(torch.utils.data.TensorDataset(torch.ones(3, 2), torch.arange(3)))
        self.assertEqual([int(row["item"][1]) for row in pairs.iter_rows()], [0, 1, 2])
        self.assertEqual(pairs.schema(), data.Schema(["item"], [object]))

    def test_bad_functions(self) -> None:
        three = data.range(3)
        cases = {
            "must be a dict": three.map(lambda row: 1),
            "one length": three.map_batches(lambda b: {"a": [1], "b": [1, 2]}),
            "a value for each row": three.map_batches(lambda b: {"a": 1}),
            "keep the number": three.map_batches(lambda b: {"a": [1]}, udf_modifying_row_count=False),
            "1 values of 'a' for 3": three.add_column("a", lambda frame: [1]),
            "no column 'a'": three.drop_columns(["a"]),
        }
        for message, dataset in cases.items():
            self.assertRaisesRegex(ValueError, message, dataset.take_all)

    def test_what_is_lacking_says_so(self) -> None:
        three = data.range(3)
        self.assertRaisesRegex(AttributeError, "groupby: use pandas", getattr, three, "groupby")
        self.assertRaisesRegex(AttributeError, "from_items", getattr, data, "read_images")
        self.assertRaisesRegex(AttributeError, "materialize", getattr, three.iterator(), "count")
        self.assertRaisesRegex(AttributeError, "max_errored", setattr, data.DataContext(), "max_errored_blocks", 1)
        self.assertRaisesRegex(NotImplementedError, "runtime_env", three.map, dict, runtime_env={})
        self.assertRaisesRegex(NotImplementedError, "expr", three.filter, expr="id > 1")
        self.assertRaisesRegex(NotImplementedError, "keys", three.repartition, 2, keys=["id"])

    def test_numpy_data_imports_nothing_heavy(self) -> None:
        code = (
            "import sys; from gyre_ray import data;"
            "list(data.range(9).map(lambda row: row).random_shuffle().iter_batches());"
            "assert not {'pandas', 'pyarrow', 'torch'} & set(sys.modules)"
        )
        env = {"PYTHONPATH": str(Path(data.__file__).parents[2]), "PYTHONDONTWRITEBYTECODE": "1"}
        subprocess.run([sys.executable, "-c", code], check=True, env=env)
