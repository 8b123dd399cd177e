"""Dilated causal convolutions with gates, and accumulated gradients."""
import torch
import torch.nn.functional as F
from torch import nn


class WaveNet(nn.Module):
    def __init__(self, width=32, depth=6):
        super().__init__()
        self.embed = nn.Embedding(256, width)
        self.dilated = nn.ModuleList(nn.Conv1d(width, 2 * width, 2, dilation=2**n) for n in range(depth))
        self.mixes = nn.ModuleList(nn.Conv1d(width, width, 1) for _ in range(depth))
        self.head = nn.Conv1d(width, 256, 1)

    def forward(self, samples):
        x, skips = self.embed(samples).transpose(1, 2), 0
        for n, (dilated, mix) in enumerate(zip(self.dilated, self.mixes)):
            a, b = dilated(F.pad(x, (2**n, 0))).split(32, dim=1)
            made = mix(torch.tanh(a) * torch.sigmoid(b))
            x, skips = x + made, skips + made
        return self.head(F.relu(skips))


model = WaveNet()
optimizer = torch.optim.Adam(model.parameters())
for step in range(1, 7):
    audio = torch.randint(256, (4, 2049))
    loss = F.cross_entropy(model(audio[:, :-1]), audio[:, 1:]) / 3
    loss.backward()
    if step % 3 == 0:
        optimizer.step()
        optimizer.zero_grad()
