# SPDX-License-Identifier: MIT
"""Trains on two CPU ranks, and writes what each rank has seen to DIRECTORY/RANK.json.

usage: python trainers.py DIRECTORY

Importing the trainers takes seconds, so the ranks are forked after that.
"""

import json
import os
import sys
from pathlib import Path

import accelerate
import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy
from torch.utils.data import DataLoader

from pinstage import Loader


def make_loader(**options):
    return Loader("numbers.npy", 4, shuffle=True, **options)


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.trained, self.validated = torch.nn.Parameter(torch.ones(1)), [], []

    def training_step(self, batch):
        self.trained.append(batch.tolist())
        return self.weight.sum()

    def validation_step(self, batch):
        self.validated += batch.tolist()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(loaders, callbacks=(), checkpoint=None):
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy=DDPStrategy(cluster_environment=LightningEnvironment()),
        max_epochs=3,
        logger=False,
        callbacks=list(callbacks),
        enable_checkpointing=bool(callbacks),
        enable_progress_bar=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
    )
    model = Recorder()
    trainer.fit(model, *loaders, ckpt_path=checkpoint)
    return model


def run_lightning(early):
    steps = ModelCheckpoint("steps", "{step}", every_n_train_steps=1, save_top_k=-1)
    model = fit(early, [steps, ModelCheckpoint("epochs", "{epoch}", save_top_k=-1)])
    seen = {"lightning": model.trained, "validated": model.validated}
    for name in "steps/step=2", "steps/step=3", "steps/step=4", "epochs/epoch=0":
        seen[name] = fit([make_loader(), make_loader()], checkpoint=f"{name}.ckpt").trained
    seen["endless"] = fit([make_loader(endless=True)], checkpoint="steps/step=4.ckpt").trained
    return seen


def run_accelerate():
    accelerator = accelerate.Accelerator(cpu=True)
    _, loader = accelerator.prepare(torch.nn.Linear(1, 1), make_loader(device=accelerator.device))
    accelerator.register_for_checkpointing(loader)
    seen = {"accelerate": [batch.tolist() for _ in range(3) for batch in loader]}
    loader.set_epoch(1)
    next(iter(loader))
    accelerator.save_state("state")
    accelerator.wait_for_everyone()
    loader.set_epoch(0)
    accelerator.load_state("state")
    seen["loaded"] = [batch.tolist() for batch in loader]
    accelerator.dataloader_config.dispatch_batches = False  # so that both ranks iterate
    try:
        seen["wrapped"] = len(list(accelerator.prepare(DataLoader(loader))))
    except RuntimeError as error:
        seen["wrapped"] = str(error)
    return seen


os.chdir(sys.argv[1])
os.environ |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(LightningEnvironment().main_port)}
child = os.fork()
rank = 0 if child else 1

# As under Lightning's own launcher, nothing tells these loaders their rank yet.
early = make_loader(), make_loader()
if rank == 0:
    next(iter(early[0]))
os.environ |= {"LOCAL_RANK": str(rank), "WORLD_SIZE": "2"}
seen = run_lightning(early)
os.environ |= {"RANK": str(rank), "LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
Path(f"{rank}.json").write_text(json.dumps(seen | run_accelerate()))
torch.distributed.barrier()
torch.distributed.destroy_process_group()
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) if child else 0)
