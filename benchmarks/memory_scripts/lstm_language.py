"""A recurrent language model whose state is carried between batches."""
import torch
import torch.nn.functional as F
from torch import nn


class Model(nn.Module):
    def __init__(self, words=3000, width=200):
        super().__init__()
        self.embed, self.drop = nn.Embedding(words, width), nn.Dropout(0.3)
        self.rnn, self.head = nn.LSTM(width, width, 2, dropout=0.3), nn.Linear(width, words)

    def forward(self, ids, state):
        x, state = self.rnn(self.drop(self.embed(ids)), state)
        return F.log_softmax(self.head(self.drop(x)).view(-1, 3000), dim=1), state


model = Model()
optimizer = torch.optim.SGD(model.parameters(), 1.0)
state = (torch.zeros(2, 20, 200), torch.zeros(2, 20, 200))
for step in range(3):
    text = torch.randint(3000, (36, 20))
    scores, state = model(text[:-1], tuple(each.detach() for each in state))
    loss = F.nll_loss(scores, text[1:].reshape(-1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
