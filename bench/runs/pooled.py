"""`PooledRankLoss` against the same loss over all pairs, in PyTorch."""

import numpy as np
from scipy.special import comb

import flatrank as fr

from ..report import print_header, print_row
from ..sizes import size
from ..timing import median_seconds


def all_pairs_loss(samples, y, k=64, temperature=0.1):
    """The mean over slices, for samples (slices, m) and y (slices, n)."""
    import torch

    logits = y[:, :, None] / temperature - samples[:, None] / temperature
    ranks = 0.5 - 0.5 * (logits.sign() * torch.expm1(-logits.abs())).mean(2, keepdim=True)
    bins = torch.arange(k + 1, dtype=y.dtype)
    ways = torch.tensor(comb(k, np.arange(k + 1)), dtype=y.dtype)
    shares = (ways * ranks**bins * (1 - ranks) ** (k - bins)).mean(1)
    return ((shares - 1 / (k + 1)) ** 2).sum(1).mean()


def compare_losses(dtype):
    import torch

    rng = np.random.default_rng(0)
    samples, y = (rng.normal(0, scale, size(10_000, 200)).astype(dtype) for scale in (1.2, 1))
    loss = fr.PooledRankLoss(64, 0.1, jitter=False)

    def theirs():
        pool = torch.tensor(samples, requires_grad=True)
        value = all_pairs_loss(pool[None], torch.from_numpy(y)[None])
        return value.item(), torch.autograd.grad(value, pool)[0].numpy()

    def ours():
        return loss.value_and_grad(samples, y, rng=0)

    error = max(
        np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(ours(), theirs(), strict=True)
    )
    fast, slow = median_seconds({"ours": ours, "theirs": theirs}, rounds=3).values()
    print_row(dtype, f"{error:.0e}", f"{1e3 * fast:.2f}", f"{1e3 * slow:.0f}", f"{slow / fast:.0f}")


def report(_options):
    import torch

    torch.set_flush_denormal(True)
    print_header("n = m = 10,000", "relative difference", "flatrank, ms", "PyTorch, ms", "speed-up")
    for dtype in ("float64", "float32"):
        compare_losses(dtype)


PARTS = {"loss": report}
