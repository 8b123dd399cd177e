"""A careless fix changes what this prints, or makes it raise."""
import torch

torch.manual_seed(0)
image = torch.randn(2, 4, requires_grad=True) * 0.1
image.sum().backward()
print(image.grad)


def optimize(_):
    torch.optim.SGD([image], lr=0.1).step()


keep = filter
pending = keep(optimize, [1])
