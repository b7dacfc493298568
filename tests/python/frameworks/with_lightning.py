import os

import lightning
import problem
import torch


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = problem.model()

    def training_step(self, batch):
        loss = torch.nn.functional.mse_loss(self.model(batch[0]), batch[1])
        self.log("loss", loss, sync_dist=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.05)


module = Regression()
before = problem.flat(module)
trainer = lightning.Trainer(
    strategy="ddp",
    devices=int(os.environ.get("LOCAL_WORLD_SIZE", "2")),
    num_nodes=int(os.environ.get("GROUP_WORLD_SIZE", "1")),
    max_epochs=2,
    default_root_dir=problem.FOLDER,
    logger=False,
    enable_progress_bar=False,
)
trainer.fit(module, torch.utils.data.DataLoader(problem.samples(), 4))
problem.report(before, problem.flat(module), trainer.callback_metrics["loss"])
