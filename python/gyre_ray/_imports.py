"""What happens when a script imports a part of Ray that this package lacks."""

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from . import _lacking

ROOT = __name__.rpartition(".")[0]
_FOLDER = os.path.dirname(os.path.dirname(__file__))

# Ray's job clients work against a Gyre head, so a program that imports one of these gets the installed Ray.
_CLIENTS = ("scripts", "job_submission", "dashboard", "autoscaler", "util.state", "_private")

_NO_CORE = "tasks and actors are out of scope; run parallel work with ray.train, ray.tune or concurrent.futures"
_NO_STORE = "there is no object store; pass the value itself, in train_loop_config or with tune.with_parameters"
_NO_SEARCHER = 'give TuneConfig search_alg="tpe" for a Bayesian search'
_NO_LOGGER = "call a tracker's own client from the function; Keras's callback is in ray.train.tensorflow.keras"
_INSTEAD = {
    **dict.fromkeys(["remote", "wait", "kill", "cancel", "get_actor", "actor", "method"], _NO_CORE),
    **dict.fromkeys(["util.queue", "util.placement_group", "util.ActorPool", "util.multiprocessing"], _NO_CORE),
    **dict.fromkeys(["put", "get", "ObjectRef"], _NO_STORE),
    **dict.fromkeys([f"tune.search.{name}" for name in ("optuna", "hyperopt", "bayesopt", "ax", "bohb")], _NO_SEARCHER),
    **dict.fromkeys(["air.integrations", "tune.logger"], _NO_LOGGER),
    **dict.fromkeys(
        _CLIENTS, "install Ray for its job clients, and import them before ray.train, ray.tune or ray.data"
    ),
    "serve": "`gyre serve` serves models",
    "cloudpickle": "import cloudpickle",
    "get_runtime_context": "use ray.train.get_context(), or the variable GYRE_JOB_ID",
    "tune.run": "use tune.Tuner(function, param_space=config).fit()",
    "tune.Trainable": "write the trial as a function that calls tune.report",
    "tune.ExperimentAnalysis": "use tune.Tuner.restore(path, function).get_results()",
    "tune.schedulers.HyperBandScheduler": "use ASHAScheduler",
    "tune.schedulers.pb2": "use PopulationBasedTraining",
    **dict.fromkeys(
        [f"tune.integration.{name}" for name in ("keras", "pytorch_lightning", "lightgbm")],
        "call tune.report from a callback of your own, or tune a trainer",
    ),
    "data.preprocessors": "compute the statistics with pandas or scikit-learn, and apply them in map_batches",
    "train.lightgbm": "call LightGBM from the function of a DataParallelTrainer",
}


def _explain(name: str) -> str:
    return _lacking.describe(name, _INSTEAD.get(name.partition(".")[2]))


def attribute(module: str, name: str, instead: dict[str, str] | None = None) -> Any:
    """Is the __getattr__ of a package. It imports a submodule at its first use, or says what to use instead."""
    if name.startswith("_"):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    full = f"{module}.{name}"
    message = _lacking.describe(full, instead[name]) if instead and name in instead else _explain(full)
    try:
        return importlib.import_module(full)
    except ModuleNotFoundError as missing:
        if missing.name != full:
            raise
    # `from ray import x` would replace the message of an AttributeError with its own.
    importer = sys._getframe(2)
    if importer.f_code.co_code[importer.f_lasti] == importlib.import_module("opcode").opmap["IMPORT_FROM"]:
        raise ImportError(message, name=module)
    raise _lacking.LackingError(message)


class _Finder(MetaPathFinder, Loader):
    """Comes after the other finders, so it sees only the modules that are missing."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        root, _, rest = name.partition(".")
        if root != ROOT or sys.modules.get(ROOT) is not _package:
            return None
        if rest in _CLIENTS and _hand_over():
            return ModuleSpec(name, self, loader_state=importlib.import_module(name))
        raise ModuleNotFoundError(_explain(name), name=name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        sys.modules[module.__name__] = module.__spec__.loader_state


def _hand_over() -> bool:
    """Replaces this package with the installed Ray, if there is one and the program has not begun to use this."""
    others = [entry for entry in sys.path if os.path.abspath(entry) != _FOLDER]
    in_use = any(f"{ROOT}.{part}" in sys.modules for part in ("train", "tune", "data"))
    if ROOT != "ray" or in_use or PathFinder.find_spec(ROOT, others) is None:
        return False
    sys.path[:] = others
    for name in [name for name in sys.modules if name.partition(".")[0] == ROOT]:
        del sys.modules[name]
    vars(_package).update(vars(importlib.import_module(ROOT)))  # for those who have imported it already
    return True


_package = sys.modules[ROOT]


def install() -> None:
    sys.meta_path.append(_Finder())
