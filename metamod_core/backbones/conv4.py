"""Conv-4 (Vinyals et al. 2016): four blocks of 3 × 3 convolution, batch norm, ReLU and 2 × 2 max pooling.

Pooling comes straight after the convolution, so the norm and the ReLU touch a quarter of the memory. With
stored statistics and positive scales, that is the same function as the usual order.
"""

import torch
from torch import nn

from metamod_core.backbones.base import Backbone, Block


class Conv4(Backbone):
    image_size = 84

    def __init__(self, width: int) -> None:
        super().__init__([_block(inputs, width) for inputs in (3, width, width, width)])


def _block(inputs: int, outputs: int) -> Block:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    convolution.weight.data = convolution.weight.data.contiguous(memory_format=torch.channels_last)
    return Block(nn.Sequential(convolution, nn.MaxPool2d(2)), outputs)
