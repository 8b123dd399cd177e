"""A schedule that is sized in batches and stepped once an epoch. The run ends at almost its first rate."""

import torch
from torch import nn
from torch.utils.data import DataLoader

EPOCHS = 5
loader = DataLoader(torch.randn(200, 4), batch_size=10)
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=EPOCHS * len(loader))
for epoch in range(EPOCHS):
    for rows in loader:
        optimizer.zero_grad()
        model(rows).pow(2).mean().backward()
        optimizer.step()
    scheduler.step()
print(f"last rate {scheduler.get_last_lr()[0]:.3f}")
