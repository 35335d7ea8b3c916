"""Against all pairs in PyTorch: PooledRankLoss alone, and `fit` on a ring and a grid of modes."""

import argparse

import numpy as np
import torch
from scipy.spatial.distance import cdist
from scipy.special import comb

import flatrank as fr
from common import median_seconds, print_header, print_row, timed

ANGLES = np.arange(8) * np.pi / 4
MODES = {
    "ring of 8": 2.5 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]),
    "5 x 5 grid": 2.0 * np.array([(i, j) for i in range(-2, 3) for j in range(-2, 3)]),
}


def all_pairs_loss(samples, y, k=64, temperature=0.1):
    """The mean over slices, for samples (slices, m) and y (slices, n)."""
    logits = y[:, :, None] / temperature - samples[:, None] / temperature
    ranks = 0.5 - 0.5 * (logits.sign() * torch.expm1(-logits.abs())).mean(2, keepdim=True)
    bins = torch.arange(k + 1, dtype=y.dtype)
    ways = torch.tensor(comb(k, np.arange(k + 1)), dtype=y.dtype)
    shares = (ways * ranks**bins * (1 - ranks) ** (k - bins)).mean(1)
    return ((shares - 1 / (k + 1)) ** 2).sum(1).mean()


def compare_losses(dtype):
    rng = np.random.default_rng(0)
    samples, y = (rng.normal(0, scale, 10_000).astype(dtype) for scale in (1.2, 1))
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


def train_in_pytorch(y, steps=2000, batch=512, slices=8):
    y = torch.tensor(y, dtype=torch.float32)
    hidden = [layer for n in (2, 32, 32) for layer in (torch.nn.Linear(n, 32), torch.nn.Tanh())]
    net = torch.nn.Sequential(*hidden, torch.nn.Linear(32, 2))
    optimiser = torch.optim.Adam(net.parameters(), 5e-3)
    for _ in range(steps):
        directions = torch.nn.functional.normalize(torch.randn(slices, 2))
        rows = y[torch.randint(len(y), (batch,))]
        optimiser.zero_grad()
        all_pairs_loss(directions @ net(torch.randn(batch, 2)).T, directions @ rows.T).backward()
        optimiser.step()


def compare_fits(name, centres):
    trials = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        y = rng.normal(centres[rng.integers(len(centres), size=10_000)], 0.15)
        model, seconds = timed(fr.fit, y, rng=seed)
        distances = cdist(model.sample(100_000, rng=seed), centres)
        near = distances.min(axis=1) < 0.45
        shares = np.bincount(distances.argmin(axis=1)[near], minlength=len(centres)) / len(near)
        trials.append((near.mean(), shares.min() * len(centres), -seconds))
    near, share, seconds = np.abs(np.min(trials, axis=0))
    peer_seconds = timed(train_in_pytorch, y)[1]
    print_row(name, f"{near:.1%}", f"{share:.2f}", f"{seconds:.1f}", f"{peer_seconds:.0f}")


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    torch.set_flush_denormal(True)
    print_header("n = m = 10,000", "relative difference", "flatrank, ms", "PyTorch, ms", "speed-up")
    for dtype in ("float64", "float32"):
        compare_losses(dtype)
    print()
    print_header(
        "worst of 5", "within 0.45", "least mode's share", "fit, s", "2,000 PyTorch steps, s"
    )
    for name, centres in MODES.items():
        compare_fits(name, centres)


if __name__ == "__main__":
    main()
