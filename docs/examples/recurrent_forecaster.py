"""A recurrent generator in PyTorch, trained on flatrank's losses."""

import numpy as np
import torch

import flatrank as fr
from flatrank.torch import wrap

LOSS = wrap(fr.EnergyScore() + fr.RankLoss(temperature=0.05))


class Forecaster(torch.nn.Module):
    def __init__(self, width=16):
        super().__init__()
        self.memory = torch.nn.GRU(1, width, batch_first=True)
        self.head = torch.nn.Sequential(
            torch.nn.Linear(width + 1, width), torch.nn.SiLU(), torch.nn.Linear(width, 1)
        )

    def forward(self, windows, noise):
        """Draws (batch, K) of the value after each window (batch, time), for noise (batch, K)."""
        state = self.memory(windows[..., None])[1][0]
        states = state[:, None].expand(-1, noise.shape[1], -1)
        return self.head(torch.cat([states, noise[..., None]], dim=2))[..., 0]


def main(steps=300):
    torch.manual_seed(0)
    series = np.sin(np.arange(3000) / 2) + 0.2 * np.random.default_rng(0).standard_normal(3000)
    training, test = torch.tensor(series, dtype=torch.float32).unfold(0, 13, 1).split(2400)
    model = Forecaster()
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    for step in range(steps):
        batch = training[torch.randint(len(training), (128,))]
        optimiser.zero_grad()
        LOSS(model(batch[:, :-1], torch.randn(128, 8)), batch[:, -1], seed=step).backward()
        optimiser.step()
    with torch.no_grad():
        crps = wrap(fr.EnergyScore())(model(test[:, :-1], torch.randn(len(test), 100)), test[:, -1])
    print(f"test CRPS {crps:.3f}; knowing the sine wave would give {0.2 / np.sqrt(np.pi):.3f}")
    return crps.item()


if __name__ == "__main__":
    main()
