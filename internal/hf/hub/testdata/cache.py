"""Reads a cache that Gyre filled, and then holds a blob's lock until its input ends."""

import sys

import huggingface_hub as hub
from huggingface_hub.utils import WeakFileLock

commit, lock = sys.argv[1:]
with open(hub.hf_hub_download("org/tiny", "model.safetensors")) as weights:
    assert weights.read() == "0123456789" * 10000
assert hub.snapshot_download("org/tiny", allow_patterns=["config.json", "model.safetensors"]).endswith(commit)
assert hub.try_to_load_from_cache("org/tiny", "adapter_config.json") is hub._CACHED_NO_EXIST
scan = hub.scan_cache_dir()
assert not scan.warnings, scan.warnings
((revision,),) = [repo.revisions for repo in scan.repos]
assert revision.commit_hash == commit and revision.refs == {"main"}, revision
with WeakFileLock(lock):
    print("locked", flush=True)
    sys.stdin.read()
