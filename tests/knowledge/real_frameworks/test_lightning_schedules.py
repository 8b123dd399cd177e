"""When Lightning steps a scheduler, as TL411 and TL412 take it."""

import pytest
import torch

WAYS = {
    "a list": (True, lambda optimizer, decay: ([optimizer], [decay]), 2),
    "its key": (True, lambda optimizer, decay: {"optimizer": optimizer, "lr_scheduler": decay}, 2),
    "each step": (
        True,
        lambda optimizer, decay: ([optimizer], [{"scheduler": decay, "interval": "step"}]),
        6,
    ),
    "another key": (True, lambda optimizer, decay: {"optimizer": optimizer, "scheduler": decay}, 0),
    "manual optimization": (False, lambda optimizer, decay: ([optimizer], [decay]), 0),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("way", WAYS)
def test_steps_in_two_epochs_of_three_batches(way, lightning):
    is_automatic, hand_over, steps = WAYS[way]

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net, self.automatic_optimization = torch.nn.Linear(2, 1), is_automatic

        def training_step(self, batch, index):
            loss = self.net(batch).sum()
            if not is_automatic:
                self.manual_backward(loss)
                self.optimizers().step()
            return loss

        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), lr=0.1)
            self.decay = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
            return hand_over(optimizer, self.decay)

    task = Task()
    trainer = lightning.Trainer(
        max_epochs=2, logger=False, enable_checkpointing=False, enable_progress_bar=False
    )
    trainer.fit(task, torch.utils.data.DataLoader(torch.ones(3, 2)))
    assert task.decay.last_epoch == steps
