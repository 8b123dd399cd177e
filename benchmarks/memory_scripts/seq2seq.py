"""A GRU encoder, and a decoder that attends at each step."""
import torch
import torch.nn.functional as F
from torch import nn


class Translator(nn.Module):
    def __init__(self, words=800, width=96):
        super().__init__()
        self.source, self.target = nn.Embedding(words, width), nn.Embedding(words, width)
        self.encoder, self.cell = nn.GRU(width, width, batch_first=True), nn.GRUCell(2 * width, width)
        self.key, self.query, self.score = nn.Linear(width, width), nn.Linear(width, width), nn.Linear(width, 1)
        self.head = nn.Linear(width, words)

    def forward(self, source, target):
        memory, state = self.encoder(self.source(source))
        state, keys, outputs = state.squeeze(0), self.key(memory), []
        for t in range(target.size(1)):
            weights = self.score(torch.tanh(keys + self.query(state).unsqueeze(1))).softmax(1)
            context = (weights * memory).sum(1)
            state = self.cell(torch.cat([self.target(target[:, t]), context], 1), state)
            outputs.append(self.head(state))
        return torch.stack(outputs, 2)


model = Translator()
optimizer = torch.optim.Adam(model.parameters())
for step in range(3):
    source, target = torch.randint(800, (32, 25)), torch.randint(800, (32, 21))
    loss = F.cross_entropy(model(source, target[:, :-1]), target[:, 1:])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
