import sys

import deepspeed
import problem
import torch

model = problem.model()
before = problem.flat(model)
engine, _, loader, _ = deepspeed.initialize(
    model=model,
    optimizer=torch.optim.AdamW(model.parameters(), 0.01),
    training_data=problem.samples(),
    config={"train_micro_batch_size_per_gpu": 4, "zero_optimization": {"stage": int(sys.argv[-2])}},
)
for inputs, targets in loader:
    loss = torch.nn.functional.mse_loss(engine(inputs.to(engine.device)), targets.to(engine.device))
    engine.backward(loss)
    engine.step()
engine.save_checkpoint(problem.FOLDER / "checkpoint")
with deepspeed.zero.GatheredParameters(list(model.parameters())):
    problem.report(before, problem.flat(model), loss.detach())
