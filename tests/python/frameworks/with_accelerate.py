import accelerate
import problem
import torch

accelerator = accelerate.Accelerator(cpu=problem.ON_CPU)
model = problem.model()
before = problem.flat(model)
model, optimizer, loader = accelerator.prepare(
    model, torch.optim.SGD(model.parameters(), 0.05), torch.utils.data.DataLoader(problem.samples(), 4)
)
for inputs, targets in loader:
    optimizer.zero_grad()
    accelerator.backward(loss := torch.nn.functional.mse_loss(model(inputs), targets))
    optimizer.step()
accelerator.wait_for_everyone()
accelerator.save_state(problem.FOLDER / "checkpoint")
assert accelerate.utils.gather_object([accelerator.process_index]) == list(range(accelerator.num_processes))
problem.report(before, problem.flat(model), accelerator.gather_for_metrics(loss.detach()).mean())
accelerator.end_training()
