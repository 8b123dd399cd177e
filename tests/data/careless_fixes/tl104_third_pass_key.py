"""A careless fix raises in the third pass."""
import torch


class Box:
    def numpy(self):
        return 0


device = "cuda" if torch.cuda.is_available() else "cpu"
model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
box = {}
box["a"] = torch.ones(2).to(device)
box["b"] = torch.ones(2).to(device)
for x in torch.ones(4, 2):
    optimizer.zero_grad()
    model(x).sum().backward()
    optimizer.step()
    print(box["a"].numpy())
    box["a"] = box["b"]
    box["b"] = Box()
