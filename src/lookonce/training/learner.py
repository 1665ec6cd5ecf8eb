"""A network with its optimiser and its running average: everything that a step changes."""

import copy
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from lookonce.engines.network import Network
from lookonce.engines.pytorch import to_input
from lookonce.layers import Connected, Local
from lookonce.model import Model
from lookonce.training.batches import Batch
from lookonce.training.machine import Machine
from lookonce.training.request import Plan
from lookonce.training.tied import TiedCells, tiable_layer

Loss = Callable[[list[Tensor], Batch], dict[str, Tensor]]

_AVERAGE_EVERY = 4
_AVERAGE_SPAN = 0.08  # Of the steps so far.
# Adam moves every weight about equally far, so a layer with very many inputs would overshoot.
_STEADY_FAN_IN = 100


class Learner:
    def __init__(self, model: Model, plan: Plan, machine: Machine) -> None:
        self._model, self._plan, self._machine = model, plan, machine
        recipe, network = plan.recipe, Network(model)
        if recipe.tie_cells and (index := tiable_layer(model.spec)) is not None:
            network.weighted[str(index)] = TiedCells(model, index)
        for key, module in network.weighted.items():
            module.requires_grad_(int(key) >= recipe.freeze)
            module.train(int(key) >= recipe.freeze and not recipe.freeze_norm)
        self.network = network.to(machine.device).channels_last()
        self.average = copy.deepcopy(self.network).requires_grad_(False) if recipe.average else None
        self.optimiser = self._optimiser()
        self._scaler = torch.amp.GradScaler(
            machine.device.type, enabled=machine.precision == "fp16"
        )
        self._shared: Any = self.network
        if machine.processes > 1:
            self._shared = DistributedDataParallel(self.network)

    def _optimiser(self) -> torch.optim.Optimizer:
        recipe, groups = self._plan.recipe, defaultdict(list)
        for key, module in self.network.weighted.items():
            for name, parameter in module.named_parameters():
                share = recipe.pretrained_rate if int(key) in self._plan.pretrained else 1.0
                wide = isinstance(module.layer, Connected | Local) and name == "weight"
                if wide and recipe.optimiser == "adamw":
                    inputs = parameter[0, 0].numel() if parameter.ndim > 2 else parameter.shape[1]
                    share *= min(1, _STEADY_FAN_IN / inputs)
                if parameter.requires_grad:
                    groups[share, recipe.decay if name == "weight" else 0.0].append(parameter)
        listed = [
            {"params": parameters, "share": share, "weight_decay": decay}
            for (share, decay), parameters in groups.items()
        ]
        if recipe.optimiser == "sgd":
            return torch.optim.SGD(listed, momentum=recipe.momentum)
        return torch.optim.AdamW(listed, betas=(recipe.momentum, 0.99), fused=True)

    def backward(self, batches: Sequence[Batch], loss: Loss) -> dict[str, float]:
        """Set the gradients to their mean over the batches. Returns the loss terms' means."""
        self.optimiser.zero_grad()
        totals: dict[str, float] = defaultdict(float)
        for number, batch in enumerate(batches, 1):
            more = number < len(batches) and self._shared is not self.network
            with self._shared.no_sync() if more else nullcontext():
                pixels = torch.from_numpy(batch.pixels).to(self._machine.device)
                with self._machine.autocast():
                    outputs = self._shared(to_input(pixels, self._machine.type))
                terms = loss(outputs, batch)
                values = torch.stack(list(terms.values())) / len(batches)
                self._scaler.scale(values.sum()).backward()
            for name, value in zip(terms, values.tolist(), strict=True):
                totals[name] += value
        return dict(totals)

    def update(self, step: int, rate: float) -> None:
        recipe = self._plan.recipe
        for group in self.optimiser.param_groups:
            group["lr"] = recipe.learning_rate * rate * group["share"]
        if recipe.clip:
            self._scaler.unscale_(self.optimiser)
            nn.utils.clip_grad_norm_(self.network.parameters(), recipe.clip, foreach=True)
        self._scaler.step(self.optimiser)
        self._scaler.update()
        if self.average and (step % _AVERAGE_EVERY == 0 or step * _AVERAGE_SPAN < _AVERAGE_EVERY):
            weight = min(1.0, _AVERAGE_EVERY / (step * _AVERAGE_SPAN))
            now = list(self.network.state_dict().values())
            torch._foreach_lerp_(list(self.average.state_dict().values()), now, weight)

    def model(self, seen: int) -> Model:
        return replace(
            self._model, arrays=(self.average or self.network).arrays(), seen=seen, ranges={}
        )

    def state(self) -> dict[str, Tensor]:
        parts = {"network": self.network.state_dict()}
        if self.average:
            parts["average"] = self.average.state_dict()
        for number, tensors in self.optimiser.state_dict()["state"].items():
            parts[f"optimiser.{number}"] = tensors
        parts["scaler"] = {k: torch.tensor(v) for k, v in self._scaler.state_dict().items()}
        return {
            f"{part}/{name}": tensor.detach().cpu().contiguous()
            for part, tensors in parts.items()
            for name, tensor in tensors.items()
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in state.items():
            part, name = key.split("/")
            # The fused optimiser needs its tensors laid out as the parameters are.
            layout = torch.channels_last if tensor.ndim == 4 else torch.contiguous_format
            parts[part][name] = tensor.to(memory_format=layout)
        self.network.load_state_dict(parts["network"])
        if self.average:
            self.average.load_state_dict(parts["average"])
        moments = {int(k.split(".")[1]): v for k, v in parts.items() if k.startswith("optimiser.")}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        if parts["scaler"]:
            self._scaler.load_state_dict({k: v.item() for k, v in parts["scaler"].items()})
