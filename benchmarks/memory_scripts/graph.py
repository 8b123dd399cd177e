"""Message passing over a list of edges."""
import torch
import torch.nn.functional as F
from torch import nn


class Layer(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.message = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU())
        self.update, self.norm = nn.Linear(width, width), nn.LayerNorm(width)

    def forward(self, x, edges):
        messages = self.message(torch.cat([x[edges[0]], x[edges[1]]], dim=-1))
        summed = torch.zeros_like(x).index_add_(0, edges[1], messages)
        return self.norm(x + self.update(summed))


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.layers, self.last = nn.Linear(20, 48), nn.ModuleList(Layer(48) for _ in range(3)), nn.Linear(48, 7)

    def forward(self, x, edges):
        x = self.first(x)
        for layer in self.layers:
            x = layer(x, edges)
        return self.last(x)


nodes, edges, labels = torch.randn(2000, 20), torch.randint(2000, (2, 16000)), torch.randint(7, (2000,))
model = Network()
optimizer = torch.optim.Adam(model.parameters(), weight_decay=5e-4)
for epoch in range(3):
    loss = F.cross_entropy(model(nodes, edges)[:500], labels[:500])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
