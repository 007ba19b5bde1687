"""The networks as PyTorch modules with flat tensor arguments, ready for either exporter."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import seeded_networks
import timm
import torch
import torchvision
import transformers
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from samples import DECODERS, Decoder, Feed


@dataclass
class Network:
    module: torch.nn.Module
    outputs: list[str]
    #: The name of each dynamic axis, by input or output.
    axes: dict[str, dict[int, str]]
    weights: str


class Flat(torch.nn.Module):
    """Calls `call(inner, *tensors)`, to hide keyword arguments and cache objects."""

    def __init__(self, inner: torch.nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.inner = inner
        self.call = call

    def forward(self, *tensors: torch.Tensor) -> Any:
        return self.call(self.inner, *tensors)


def _seeded(make: Callable[[], torch.nn.Module], *shape: int) -> torch.nn.Module:
    """Random weights, with batch norm's statistics measured so that activations stay near 1."""
    torch.manual_seed(0)
    module = make()
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
            torch.nn.init.uniform_(layer.weight, 0.5, 1.0)
            torch.nn.init.normal_(layer.bias, 0.5, 0.2)
    with torch.no_grad():
        module.train()(torch.randn(4, *(shape or (3, 224, 224))))
    return module


def _classifier(module: torch.nn.Module, weights: str) -> Network:
    return Network(module, ["logits"], {"input": {0: "batch"}, "logits": {0: "batch"}}, weights)


def _timm(name: str, may_seed: bool = False) -> Network:
    try:
        return _classifier(timm.create_model(name, pretrained=True), f"timm/{name}")
    except (HfHubHTTPError, LocalEntryNotFoundError):
        if not may_seed:
            raise
    module = _seeded(lambda: timm.create_model(name))
    return _classifier(module, f"seeded random: the hub did not serve timm/{name}")


def _untrained(make: Callable[[], torch.nn.Module], *shape: int) -> Network:
    return _classifier(_seeded(make, *shape), "seeded random")


def _deeplab() -> torch.nn.Module:
    inner = torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)
    return Flat(inner, lambda model, pixels: model(pixels)["out"])


def _vit() -> Network:
    name = "google/vit-base-patch16-224"
    inner = transformers.AutoModelForImageClassification.from_pretrained(name)
    return _classifier(Flat(inner, lambda model, pixels: model(pixels).logits), name)


def _text_encoder(name: str, inputs: list[str]) -> Network:
    def call(model: Any, *tensors: torch.Tensor) -> Any:
        return model(**dict(zip(inputs, tensors, strict=True))).last_hidden_state

    axes = {key: {0: "batch", 1: "length"} for key in [*inputs, "last_hidden_state"]}
    inner = transformers.AutoModel.from_pretrained(name)
    return Network(Flat(inner, call), ["last_hidden_state"], axes, name)


def _decoder(decoder: Decoder) -> Network:
    def call(model: Any, ids: Any, mask: Any, positions: Any, *past: torch.Tensor) -> Any:
        cache = transformers.DynamicCache(config=model.config)
        for index in range(decoder.layers):
            layer: Any = cache.layers[index]
            layer.lazy_initialization(past[2 * index], past[2 * index + 1])
            layer.keys, layer.values = past[2 * index], past[2 * index + 1]
        result = model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
        layers = result.past_key_values.layers
        return result.logits, *(part for layer in layers for part in (layer.keys, layer.values))

    name = decoder.source
    axes = {key: {0: "batch", 1: "length"} for key in ["input_ids", "position_ids", "logits"]}
    axes["attention_mask"] = {0: "batch", 1: "total"}
    axes |= {key: {0: "batch", 2: "past"} for key in decoder.cache_names("past_key_values")}
    axes |= {key: {0: "batch", 2: "total"} for key in decoder.cache_names("present")}
    inner = transformers.AutoModelForCausalLM.from_pretrained(
        name, attn_implementation="eager", dtype=torch.float32
    )
    return Network(Flat(inner, call), ["logits", *decoder.cache_names("present")], axes, name)


def _whisper_encoder() -> Network:
    name = "openai/whisper-tiny"
    inner = transformers.AutoModel.from_pretrained(name).encoder
    axes = {key: {0: "batch"} for key in ["input_features", "last_hidden_state"]}
    module = Flat(inner, lambda model, features: model(features).last_hidden_state)
    return Network(module, ["last_hidden_state"], axes, name)


NETWORKS: dict[str, Callable[[], Network]] = {
    "resnet18": lambda: _timm("resnet18.a1_in1k"),
    "resnet50": lambda: _timm("resnet50.a1_in1k"),
    "mobilenetv2": lambda: _timm("mobilenetv2_100.ra_in1k", may_seed=True),
    "efficientnet-b0": lambda: _timm("efficientnet_b0.ra_in1k", may_seed=True),
    "resnext50": lambda: _untrained(torchvision.models.resnext50_32x4d),
    "densenet121": lambda: _untrained(torchvision.models.densenet121),
    "swin-t": lambda: _untrained(lambda: timm.create_model("swin_tiny_patch4_window7_224")),
    "deeplabv3": lambda: _untrained(_deeplab),
    "yolo": lambda: _untrained(seeded_networks.Detector),
    "unet": lambda: _untrained(seeded_networks.UNet, 3, 64, 64),
    "lstm": lambda: _untrained(lambda: seeded_networks.Recurrent(torch.nn.LSTM), 2, 128),
    "gru": lambda: _untrained(lambda: seeded_networks.Recurrent(torch.nn.GRU), 2, 128),
    "vit-b16": _vit,
    "minilm": lambda: _text_encoder(
        "sentence-transformers/all-MiniLM-L6-v2", ["input_ids", "attention_mask", "token_type_ids"]
    ),
    "distilbert": lambda: _text_encoder(
        "distilbert/distilbert-base-uncased", ["input_ids", "attention_mask"]
    ),
    "distilgpt2": lambda: _decoder(DECODERS["distilgpt2"]),
    "smollm2": lambda: _decoder(DECODERS["smollm2"]),
    "whisper-tiny-encoder": _whisper_encoder,
}


def export(name: str, example: Feed, path: str, dynamo: bool) -> str:
    """Writes the network to `path`, and returns where its weights came from."""
    network = NETWORKS[name]()
    options: dict[str, Any] = {"dynamic_axes": network.axes, "opset_version": 17}
    if dynamo:
        shapes = tuple(network.axes[key] for key in example)
        flat = isinstance(network.module, Flat)
        options = {"dynamic_shapes": (shapes,) if flat else shapes, "verbose": False}
    with torch.no_grad():
        torch.onnx.export(
            network.module.eval(),
            tuple(torch.from_numpy(value) for value in example.values()),
            path,
            input_names=list(example),
            output_names=network.outputs,
            dynamo=dynamo,
            **options,
        )
    return network.weights
