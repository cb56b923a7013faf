"""A small language model under a real Trainer. As a script, it trains it."""

import time

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

from wattspan.integrations.huggingface import WattspanCallback


class Sequences(torch.utils.data.Dataset):
    def __init__(self, size, seconds_each=0.0):
        self.tokens = torch.randint(32, (size, 8), generator=torch.Generator().manual_seed(0))
        self.seconds_each = seconds_each

    def __len__(self):
        return len(self.tokens)

    def __getitem__(self, index):
        time.sleep(self.seconds_each)
        return {"input_ids": self.tokens[index], "labels": self.tokens[index]}


def make_model():
    config = GPT2Config(
        vocab_size=32, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0
    )
    return GPT2LMHeadModel(config)


def make_trainer(
    folder, callbacks, seconds_each=0.0, eval_dataset=None, kind=Trainer, given=None, **arguments
):
    """An epoch is 4 batches, and an evaluation 2. `given` are arguments for the Trainer."""
    defaults = {
        "num_train_epochs": 2,
        "per_device_train_batch_size": 4,
        "per_device_eval_batch_size": 4,
        "save_strategy": "no",
        "use_cpu": True,
        "disable_tqdm": True,
        "report_to": [],
    }
    parts = {
        "model": make_model(),
        "args": TrainingArguments(str(folder), **defaults | arguments),
        "train_dataset": Sequences(16, seconds_each),
        "eval_dataset": eval_dataset or Sequences(8, seconds_each),
        "callbacks": callbacks,
    }
    return kind(**parts | (given or {}))


if __name__ == "__main__":
    trainer = make_trainer("out", [WattspanCallback()], logging_steps=1, save_strategy="epoch")
    trainer.train()
    trainer.evaluate()
