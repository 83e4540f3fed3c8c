"""scikit-learn on one worker: a linear classifier learns the bundled digits, an epoch at a time.

gyre job submit --workers 1 --working-dir examples/scripts -- python sklearn_digits.py
"""

import argparse
import json
import os
import pickle
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import train_test_split


def report(**values: object) -> None:
    if pipe := os.environ.get("GYRE_REPORT"):
        with open(pipe, "a") as f:
            print(json.dumps(values), file=f)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--alpha", type=float, default=1e-4)
    args = parser.parse_args()
    # A reported folder must never change, so each attempt writes to folders of its own.
    output = Path("checkpoints", f"attempt-{os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}")

    images, labels = load_digits(return_X_y=True)
    train_x, test_x, train_y, test_y = train_test_split(images / 16, labels, random_state=0)
    model, done = SGDClassifier(loss="log_loss", alpha=args.alpha, random_state=0), 0
    if checkpoint := os.environ.get("GYRE_CHECKPOINT"):
        model, done = pickle.loads(Path(checkpoint, "state.pkl").read_bytes())

    for epoch in range(done + 1, args.epochs + 1):
        model.partial_fit(train_x, train_y, classes=range(10))
        folder = output / f"epoch-{epoch}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "state.pkl").write_bytes(pickle.dumps((model, epoch)))
        report(step=epoch, epoch=epoch, accuracy=model.score(test_x, test_y), checkpoint=str(folder))

    print("accuracy", model.score(test_x, test_y))


if __name__ == "__main__":
    main()
