"""Fix the shapes of another tool's network, and fill its inputs."""

from typing import Any

import numpy as np

from wiltwatch.inference.outside.network import OutsideNetwork

SIZES, MASK = "orig_target_sizes", "pixel_mask"
"""The further inputs of DETR networks: the size to give boxes in, and the pixels to look at."""


def picture_input(network: Any) -> Any:
    """Return the input that takes the picture, or None if the inputs are not those of a detector.

    It is ([count,] 3, height, width) floats.
    """
    ports = [port for port in network.inputs if not port.get_names() & {SIZES, MASK}]
    if len(ports) != 1 or not ports[0].element_type.is_real():
        return None
    shape = shape_of(ports[0])
    return ports[0] if len(shape) in (3, 4) and shape[-3] in (3, None) else None


def shape_of(port: Any) -> tuple[int | None, ...]:
    """Return the lengths of an input or output, with None for those that may vary."""
    shape = port.partial_shape
    if shape.rank.is_dynamic:
        return ()
    return tuple(length.get_length() if length.is_static else None for length in shape)


def fix_size(network: Any, width: int, height: int) -> None:
    """Give the inputs' free lengths the values for one picture of this size."""
    shapes = {}
    for port in network.inputs:
        own, names = shape_of(port), port.get_names()
        wanted = (1, 3, height, width)[-len(own) :]
        if names & {SIZES, MASK}:
            wanted = (1, 2) if SIZES in names else (1, height, width)
        shapes[port] = [a or b for a, b in zip(own or wanted, wanted, strict=True)]
    network.reshape(shapes)


def fill_inputs(request: Any, outside: OutsideNetwork, pixels: np.ndarray) -> None:
    """Write (height, width, 3) bytes into the input tensors of an OpenVINO request.

    A network that was exported for a batch of several gets the same picture in each place.
    """
    gain = 1 / (255 * np.array(outside.deviation, np.float32))[:, None, None]
    for port in request.model_inputs:
        tensor, names = request.get_tensor(port).data, port.get_names()
        if SIZES in names:
            tensor[:] = pixels.shape[1::-1]
        elif MASK in names:
            tensor[:] = 1
        else:
            np.multiply(pixels.transpose(2, 0, 1), gain, out=tensor)
            if any(outside.mean):
                tensor -= np.divide(outside.mean, outside.deviation)[:, None, None]
