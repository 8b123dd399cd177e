"""Large tables of embeddings and a small network."""
import torch
import torch.nn.functional as F
from torch import nn


class Recommender(nn.Module):
    def __init__(self):
        super().__init__()
        self.users, self.items = nn.Embedding(40000, 48), nn.Embedding(15000, 48)
        self.mix = nn.Sequential(nn.Linear(144, 64), nn.ReLU(), nn.Dropout(0.2), nn.Linear(64, 1))

    def forward(self, users, items):
        u, i = self.users(users), self.items(items)
        return self.mix(torch.cat([u, i, u * i], 1)).squeeze(1)


model = Recommender()
optimizer = torch.optim.Adagrad(model.parameters())
for step in range(3):
    users, liked, other = torch.randint(40000, (2048,)), torch.randint(15000, (2048,)), torch.randint(15000, (2048,))
    loss = -F.logsigmoid(model(users, liked) - model(users, other)).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
