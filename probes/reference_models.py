"""The tensors of three well-known models, as their state_dict has them, without the libraries that define them."""

from __future__ import annotations

from typing import Iterator, NamedTuple


class Tensor(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: str = "float32"
    buffer: bool = False


def _convolution(name: str, outputs: int, inputs: int, size: int) -> Iterator[Tensor]:
    yield Tensor(name + ".weight", (outputs, inputs, size, size))


def _affine(name: str, outputs: int, *inputs: int) -> Iterator[Tensor]:
    """Describes a linear layer, or without inputs a layer norm."""
    yield Tensor(name + ".weight", (outputs, *inputs))
    yield Tensor(name + ".bias", (outputs,))


def _batch_norm(name: str, channels: int) -> Iterator[Tensor]:
    yield from _affine(name, channels)
    yield Tensor(name + ".running_mean", (channels,), buffer=True)
    yield Tensor(name + ".running_var", (channels,), buffer=True)
    yield Tensor(name + ".num_batches_tracked", (), "int64", buffer=True)


def densenet121() -> Iterator[Tensor]:
    channels, growth = 64, 32
    yield from _convolution("features.conv0", channels, 3, 7)
    yield from _batch_norm("features.norm0", channels)
    for block, layers in enumerate((6, 12, 24, 16), 1):
        for layer in range(1, layers + 1):
            at = f"features.denseblock{block}.denselayer{layer}."
            yield from _batch_norm(at + "norm1", channels)
            yield from _convolution(at + "conv1", 4 * growth, channels, 1)
            yield from _batch_norm(at + "norm2", 4 * growth)
            yield from _convolution(at + "conv2", growth, 4 * growth, 3)
            channels += growth
        if block < 4:
            yield from _batch_norm(f"features.transition{block}.norm", channels)
            yield from _convolution(f"features.transition{block}.conv", channels // 2, channels, 1)
            channels //= 2
    yield from _batch_norm("features.norm5", channels)
    yield from _affine("classifier", 1000, channels)


def resnet152() -> Iterator[Tensor]:
    channels = 64
    yield from _convolution("conv1", channels, 3, 7)
    yield from _batch_norm("bn1", channels)
    for layer, (width, blocks) in enumerate(((64, 3), (128, 8), (256, 36), (512, 3)), 1):
        for block in range(blocks):
            at = f"layer{layer}.{block}."
            steps = ((width, channels, 1), (width, width, 3), (4 * width, width, 1))
            for number, (outputs, inputs, size) in enumerate(steps, 1):
                yield from _convolution(f"{at}conv{number}", outputs, inputs, size)
                yield from _batch_norm(f"{at}bn{number}", outputs)
            if block == 0:
                yield from _convolution(at + "downsample.0", 4 * width, channels, 1)
                yield from _batch_norm(at + "downsample.1", 4 * width)
            channels = 4 * width
    yield from _affine("fc", 1000, channels)


def bert_base() -> Iterator[Tensor]:
    hidden = 768
    for name, rows in (("word", 30522), ("position", 512), ("token_type", 2)):
        yield Tensor(f"embeddings.{name}_embeddings.weight", (rows, hidden))
    yield from _affine("embeddings.LayerNorm", hidden)
    for layer in range(12):
        at = f"encoder.layer.{layer}."
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            yield from _affine(f"{at}attention.{name}", hidden, hidden)
        yield from _affine(at + "attention.output.LayerNorm", hidden)
        yield from _affine(at + "intermediate.dense", 4 * hidden, hidden)
        yield from _affine(at + "output.dense", hidden, 4 * hidden)
        yield from _affine(at + "output.LayerNorm", hidden)
    yield from _affine("pooler.dense", hidden, hidden)


MODELS = {"densenet121": densenet121, "resnet152": resnet152, "bert-base": bert_base}
