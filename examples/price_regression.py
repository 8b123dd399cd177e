"""A regression that runs to its end, and learns only the mean price."""

import torch
from torch import nn

torch.manual_seed(0)
features = torch.randn(256, 4)
prices = features @ torch.tensor([3.0, -2.0, 0.5, 1.0])
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(100):
    optimizer.zero_grad()
    loss = ((model(features) - prices) ** 2).mean()
    loss.backward()
    optimizer.step()
print(f"loss {loss.item():.1f}")
