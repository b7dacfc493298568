import problem
import torch
import transformers

torch.manual_seed(0)
model = transformers.GPT2LMHeadModel(
    transformers.GPT2Config(
        vocab_size=50, n_positions=16, n_embd=32, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0
    )
)
texts = [{"input_ids": row, "labels": row} for row in (torch.arange(48)[:, None] + torch.arange(16)) % 50]
before = problem.flat(model)
arguments = transformers.TrainingArguments(
    problem.FOLDER / "checkpoints",
    use_cpu=problem.ON_CPU,
    per_device_train_batch_size=4,
    gradient_accumulation_steps=2,
    optim="sgd",
    learning_rate=0.1,
    save_steps=4,
    report_to=[],
    disable_tqdm=True,
)
trainer = transformers.Trainer(model, arguments, train_dataset=texts, eval_dataset=texts)
trainer.train()
problem.report(before, problem.flat(model), trainer.evaluate()["eval_loss"])
