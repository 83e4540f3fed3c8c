"""Reads a run's event files with the reader of `wandb sync`, with no account, and logs them to an offline run."""

import json
import queue
import sys
import time

import wandb
from wandb.proto.wandb_internal_pb2 import RunRecord
from wandb.sdk.interface.interface_queue import InterfaceQueue
from wandb.sdk.internal.settings_static import SettingsStatic
from wandb.sdk.internal.tb_watcher import TBWatcher

folder, scratch = sys.argv[1:]
settings = SettingsStatic(dict(wandb.Settings(root_dir=scratch, run_id="a", x_start_time=time.time())))
records = queue.Queue()
watcher = TBWatcher(settings, RunRecord(run_id="a"), InterfaceQueue(records), True)
watcher.add(folder, False, folder)
watcher.finish()

rows = [{item.key: json.loads(item.value_json) for item in record.history.item} for record in records.queue]
with wandb.init(dir=scratch, mode="offline") as run:
    for row in rows:
        run.log(row)
    assert run.summary["val_loss"] > 0
points = [{"step": row["global_step"], "value": row["val_loss"]} for row in rows if "val_loss" in row]
print("points:", json.dumps(points))
