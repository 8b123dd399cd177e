"""Two views of a batch, and a matrix of their similarities."""
import torch
import torch.nn.functional as F
from torch import nn

encoder = nn.Sequential(nn.Linear(128, 256), nn.BatchNorm1d(256), nn.ReLU(), nn.Linear(256, 64))
optimizer = torch.optim.SGD(encoder.parameters(), 0.1, momentum=0.9)
batch_size = 768
for step in range(3):
    rows = torch.randn(batch_size, 128)
    z = F.normalize(torch.cat([encoder(rows + 0.1 * torch.randn_like(rows)) for _ in range(2)]), dim=1)
    similar = (z @ z.T / 0.1).masked_fill(torch.eye(2 * batch_size, dtype=torch.bool), -1e9)
    loss = F.cross_entropy(similar, torch.arange(2 * batch_size).roll(batch_size))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
