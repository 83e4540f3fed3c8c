"""Prints the bytes that PyTorch saves for the backward pass of a GPT under bf16 autocast: `activations.py MODEL ROWS`.

Its tensors are fake, so it takes no memory and no time. The count favours PyTorch. It leaves out the weights' bf16
copies and all that is not saved, and the logits stay in bf16.
"""

import sys

import networks
import torch
from torch._subclasses.fake_tensor import FakeTensorMode


def main() -> None:
    model, rows = sys.argv[1], int(sys.argv[2])
    context = int(model.split(",")[3])
    saved: dict[int, torch.UntypedStorage] = {}

    def keep(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.numel() % (rows * context) == 0 and tensor.numel() not in weights:
            storage = tensor.untyped_storage()
            saved[id(storage)] = storage
        return tensor

    with FakeTensorMode():
        net, ids = networks.build(model, [], 0), torch.zeros(rows, context, dtype=torch.long)
        weights = {weight.numel() for weight in net.parameters()}
        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            with torch.autocast("cpu", torch.bfloat16):
                logits = net(ids)
            torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids.flatten())
    print(sum(storage.nbytes() for storage in saved.values()))


if __name__ == "__main__":
    main()
