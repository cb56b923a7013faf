"""Training loops that know nothing of wattspan. `python auto_job.py SCENE...` runs them in turn."""

import copy
import hashlib
import io
import itertools
import os
import pickle
import sys
import time
import warnings
from pathlib import Path

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, Dataset, TensorDataset

torch.set_num_threads(1)


def model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.1), nn.Linear(8, 1))


def sgd(module):
    return torch.optim.SGD(module.parameters(), lr=0.01)


def loader(rows=22, **options):
    """By default, five batches of four and one of two."""
    return DataLoader(TensorDataset(torch.arange(rows * 4.0).view(-1, 4) / 99), 4, **options)


def step(module, optimizer, inputs):
    loss = module(inputs).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.item()


class Transformed(Dataset):
    """Calls a module and saves tensors, as a worker may."""

    def __len__(self):
        return 22

    def __getitem__(self, index):
        torch.save(torch.zeros(1), io.BytesIO())
        return nn.Tanh()(torch.full((4,), index / 22))


def save_in_a_pool(index):
    torch.save(model()(torch.ones(4)), io.BytesIO())


def plain():
    module = model()
    optimizer = sgd(module)
    for _ in range(2):
        for inputs in DataLoader(Transformed(), 4, shuffle=True, num_workers=1):
            print(step(module, optimizer, inputs))
        with torch.no_grad():
            print([module(inputs).sum().item() for (inputs,) in loader(8)])
    with torch.multiprocessing.get_context("fork").Pool(1) as pool:
        pool.map(save_in_a_pool, range(2))
    torch.save({"model": module, "optimizer": optimizer.state_dict()}, "saved.pt")
    print(hashlib.sha256(Path("saved.pt").read_bytes()).hexdigest())
    print(len(pickle.dumps(copy.deepcopy(module))), torch.rand(1).item())
    # Before Python 3.12, the interval is shorter while a sample is being taken.
    interval = max(time.sleep(0.003) or sys.getswitchinterval() for _ in range(9))
    print(sorted(vars(module)), module._compiled_call_impl, interval)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        print(torch.jit.script(module).code, torch.fx.symbolic_trace(module).code)


def traced():
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        print(torch.jit.trace(model().eval(), torch.ones(3, 4), check_trace=False).code)
    print([each.category for each in told])


class Breaking(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = model(), nn.Linear(1, 1)
        self.second.register_forward_hook(lambda module, inputs, output: output * 2)

    def forward(self, inputs):
        hidden = self.first(inputs)
        torch._dynamo.graph_break()
        return self.second(hidden)


def compiled():
    """Prints every graph. Of the six loops, two compile the model's call, and two the step."""

    def backend(graph, inputs):
        print(graph.code)
        return graph.forward

    def loop(module, optimizer, train=step):
        print([train(module, optimizer, torch.ones(4, 4)) for _ in range(3)])
        counters = torch._dynamo.utils.counters
        print(dict(counters["stats"]), sum(counters["graph_break"].values()))

    hooked = model()
    hooked[0].register_forward_pre_hook(lambda module, inputs: inputs[0] + 1)
    loop(torch.compile(hooked, backend=backend, fullgraph=True), sgd(hooked))
    loop(torch.compile(module := Breaking(), backend=backend), sgd(module))
    (module := Breaking()).compile(backend=backend)
    loop(module, sgd(module))
    optimizer = sgd(module := model())
    optimizer.step = torch.compile(optimizer.step, backend=backend)
    loop(module, optimizer)
    loop(
        torch.compile(lambda inputs: hooked(inputs) + 1, backend=backend, fullgraph=True),
        sgd(hooked),
    )
    loop(module := model(), sgd(module), torch.compile(step, backend=backend))


def distributed():
    torch.distributed.init_process_group("gloo")
    module = nn.parallel.DistributedDataParallel(model())
    optimizer = sgd(module)
    for (inputs,) in loader():
        step(module, optimizer, inputs)
    torch.distributed.destroy_process_group()


def accumulation():
    module = model()
    optimizer = sgd(module)
    for index, (inputs,) in enumerate(loader()):
        module(inputs).sum().backward()
        if index % 3 == 2:
            optimizer.step()


def recomputation():
    class Recomputed(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(4, 4), model()

        def forward(self, inputs):
            hidden = checkpoint(self.first, inputs, use_reentrant=False)
            return checkpoint(self.second, hidden, use_reentrant=True)

    module = Recomputed()
    optimizer = sgd(module)
    for (inputs,) in loader():
        step(module, optimizer, inputs)


def two_models():
    teacher, students = model(), [model(), model()]
    optimizers = [sgd(student) for student in students]
    for (inputs,) in loader():
        with torch.no_grad():
            teacher(inputs)
        for student, optimizer in zip(students, optimizers, strict=True):
            step(student, optimizer, inputs)


def closure():
    class Twice(torch.optim.SGD):
        def step(self, closure):
            closure()
            super().step(closure)

    module = model()
    sgd(module)  # now the base class's step has torch's hooks too
    optimizer = Twice(module.parameters(), lr=0.01)
    for _ in range(6):
        optimizer.step(lambda: module(torch.ones(5, 4)).sum().backward())


def validation_with_gradients():
    module = model()
    optimizer = sgd(module)
    next(iter(loader(3)))
    for (inputs,) in loader():
        step(module.train(), optimizer, inputs)
        for (held_out,) in loader(3):
            module.eval()(held_out)


def tokens():
    class Language(nn.Embedding):
        def forward(self, input_ids):
            return super().forward(input_ids)

    module = Language(9, 2)
    for batch in DataLoader([{"input_ids": torch.arange(7)}] * 22, 4):
        module(**batch).sum().backward()


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.RNN(4, 1)

    def forward(self, inputs):
        return self.layer(inputs)[0]


def time_first():
    Recurrent()(torch.ones(7, 3, 4)).sum().backward()


def time_first_loader():
    module = Recurrent()
    sequences = [torch.ones(length, 4) for length in (7, 2, 3, 3, 3, 1, 5, 4)]
    for inputs in DataLoader(sequences, 3, collate_fn=nn.utils.rnn.pad_sequence):
        module(inputs).sum().backward()


def one_example():
    model()(torch.ones(4)).backward()


def episodes():
    module = model()
    for _ in range(2):
        sum(module(torch.ones(1, 4)) for _ in range(3)).backward()


def trial_call():
    module = model()
    module(torch.ones(1, 4))
    for _ in range(3):
        module(torch.ones(5, 4)).sum().backward()


def cycled():
    modules = [model(), model()]
    for (inputs,) in itertools.islice(itertools.cycle(loader()), 18):
        for module in modules:
            module(inputs).sum().backward()


def accelerate():
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
    module = model()
    module, optimizer, batches = accelerator.prepare(module, sgd(module), loader())
    for most in (6, 2):  # its loader fetches one batch ahead
        for _, (inputs,) in zip(range(most), batches, strict=False):
            with accelerator.accumulate(module):
                accelerator.backward(module(inputs).sum())
                optimizer.step()


def failures():
    module = model()
    optimizer = sgd(module)
    for fail in (lambda: module(torch.ones(4, 3)), lambda: optimizer.step(lambda: 1 / 0)):
        try:
            fail()
        except (RuntimeError, ZeroDivisionError):
            step(module, optimizer, torch.ones(4, 4))


def saves():
    import torch.distributed.checkpoint as sharded
    from safetensors.torch import save_model

    save_model(model(), "model.safetensors")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        sharded.save(model().state_dict(), checkpoint_id="sharded", no_dist=True)
    torch.save(model(), os.devnull)
    pickle.dumps(torch.ones(1))


class Slow(Dataset):
    """Keeps the true time of its own waits."""

    seconds = 0.0

    def __len__(self):
        return 120

    def __getitem__(self, index):
        start = time.perf_counter()
        time.sleep(0.008)
        Slow.seconds += time.perf_counter() - start
        return torch.ones(4)


def slow_data():
    module = model()
    module.register_forward_hook(lambda *_: time.sleep(0.02))
    optimizer = sgd(module)
    Slow.seconds, start = 0.0, time.perf_counter()
    for inputs in DataLoader(Slow(), 4):
        step(module, optimizer, inputs)
    return Slow.seconds, time.perf_counter() - start


def lightning():
    import lightning.pytorch as pl
    from lightning.pytorch.demos.boring_classes import BoringModel

    for epochs in (1, 2):
        pl.seed_everything(0, verbose=False)
        trainer = pl.Trainer(
            max_epochs=epochs,
            limit_train_batches=3,
            limit_val_batches=1,
            logger=False,
            enable_progress_bar=False,
            enable_checkpointing=False,
        )
        trainer.fit(BoringModel())
    trainer.save_checkpoint("saved.ckpt")
    print(hashlib.sha256(Path("saved.ckpt").read_bytes()).hexdigest())


def hugging_face():
    import transformers

    transformers.set_seed(0)
    config = transformers.GPT2Config(vocab_size=9, n_positions=8, n_embd=4, n_layer=1, n_head=1)
    arguments = transformers.TrainingArguments(
        "trainer",
        num_train_epochs=1,
        per_device_train_batch_size=4,
        gradient_accumulation_steps=2,
        report_to=[],
        disable_tqdm=True,
        use_cpu=True,
    )
    rows = [{"input_ids": torch.arange(7), "labels": torch.arange(7)}] * 22
    trainer = transformers.Trainer(transformers.GPT2LMHeadModel(config), arguments, None, rows)
    trainer.remove_callback(transformers.PrinterCallback)
    print(trainer.train().training_loss)
    for name in ("model.safetensors", "optimizer.pt", "rng_state.pth"):
        print(hashlib.sha256(Path("trainer/checkpoint-3", name).read_bytes()).hexdigest())


def fail():
    sys.exit(3)


if __name__ == "__main__":
    for scene in sys.argv[1:]:
        globals()[scene]()
