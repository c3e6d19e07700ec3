"""The selective scan in standard ONNX operators.

A scan becomes a single `Scan` node that runs over the images of a batch and takes the operator's
own six arguments, so an engine can swap it for a kernel whole (`inference.scan_ops`). Inside it, a
`Loop` walks the four routes side by side; OpenVINO refuses one `Scan` within another.
"""

from collections.abc import Callable
from string import Template
from typing import Any

import onnx.parser
import torch
from onnxscript import ir, opset18

import wiltwatch.networks.scan  # noqa: F401  (registers the operator)

# `$` marks a size, and `@` a name that must not clash with one in the graph around it.
_ONE_IMAGE = Template("""
selective_scan (
    float[?, ?, $channels] @signal, float[?, ?, ?] @selection,
    float[4, $rank, $channels] @weight, float[4, $channels] @bias,
    float[4, $states, $channels] @rates, float[$channels] @skip
) => (float[?, ?, $channels] @result) {
    @zero = Constant <value_int = 0> ()
    @one = Constant <value_int = 1> ()
    @four = Constant <value_int = 4> ()
    @true = Constant <value = bool {1}> ()
    @second = Constant <value_ints = [1]> ()
    @third = Constant <value_ints = [2]> ()
    @directions = Constant <value_ints = [0, 1, 2, 3]> ()
    @swap = Constant <value_ints = [1, 0]> ()
    @as_column = Constant <value_ints = [-1, 1]> ()
    @as_cells = Constant <value_ints = [-1, $channels]> ()
    @as_terms = Constant <value_ints = [-1, 1, $terms]> ()
    @parts = Constant <value_ints = [$rank, $states, $states]> ()

    @shape = Shape (@signal)
    @turned_size = Gather (@shape, @swap)
    @size = Gather (@turned_size, @swap)
    @count = ReduceProd <keepdims = 0> (@size)
    @last = Sub (@count, @one)
    @cells = Range (@zero, @count, @one)
    @by_rows = Reshape (@cells, @as_column)

    @grid = Reshape (@cells, @size)
    @turned_grid = Transpose <perm = [1, 0]> (@grid)
    @by_columns = Reshape (@turned_grid, @as_column)
    @onward = Concat <axis = 1> (@by_rows, @by_columns)
    @back = Sub (@last, @onward)
    @routes = Concat <axis = 1> (@onward, @back)

    @flat_signal = Reshape (@signal, @as_cells)
    @routed_signal = Gather (@flat_signal, @routes)
    @values = Unsqueeze (@routed_signal, @third)
    @flat_selection = Reshape (@selection, @as_terms)
    @first_slots = Mul (@routes, @four)
    @slots = Add (@first_slots, @directions)
    @routed_selection = Gather (@flat_selection, @slots)
    @lows, @write_rows, @reads = Split <axis = 3> (@routed_selection, @parts)
    @writes = Transpose <perm = [0, 1, 3, 2]> (@write_rows)
    @projected = MatMul (@lows, @weight)
    @offset = Unsqueeze (@bias, @second)
    @raw_steps = Add (@projected, @offset)
    @steps = Softplus (@raw_steps)
    @drives = Mul (@steps, @values)

    @start = Sub (@rates, @rates)
    @end, @scanned = Loop <body = one_cell (
        int64 @time, bool @going, float[4, $states, $channels] @state
    ) => (
        bool @still_going, float[4, $states, $channels] @next_state, float[4, 1, $channels] @output
    ) {
        @still_going = Identity (@going)
        @step = Gather (@steps, @time)
        @drive = Gather (@drives, @time)
        @write = Gather (@writes, @time)
        @read = Gather (@reads, @time)
        @exponent = Mul (@step, @rates)
        @decay = Exp (@exponent)
        @kept = Mul (@decay, @state)
        @gain = Mul (@write, @drive)
        @next_state = Add (@kept, @gain)
        @output = MatMul (@read, @next_state)
    }> (@count, @true, @start)

    @visit_grid = Reshape (@cells, @turned_size)
    @turned_visits = Transpose <perm = [1, 0]> (@visit_grid)
    @column_visits = Reshape (@turned_visits, @as_column)
    @onward_visits = Concat <axis = 1> (@by_rows, @column_visits)
    @back_visits = Sub (@last, @onward_visits)
    @visits = Concat <axis = 1> (@onward_visits, @back_visits)
    @first_places = Mul (@visits, @four)
    @places = Add (@first_places, @directions)
    @flat_scanned = Reshape (@scanned, @as_cells)
    @restored = Gather (@flat_scanned, @places)
    @summed = ReduceSum <keepdims = 0> (@restored, @second)
    @summed_map = Reshape (@summed, @shape)
    @skipped = Mul (@signal, @skip)
    @result = Add (@summed_map, @skipped)
}
""")


def translation_table() -> dict[Callable[..., Any], Callable[..., Any]]:
    """Return the `custom_translation_table` that `torch.onnx.export` needs for a scan."""
    return {torch.ops.wiltwatch.selective_scan.default: _scan_node}


def _scan_node(signal: Any, selection: Any, weight: Any, bias: Any, rates: Any, skip: Any) -> Any:
    (_, rank, channels), states = weight.shape, rates.shape[1]
    text = _ONE_IMAGE.substitute(
        rank=rank, channels=channels, states=states, terms=rank + 2 * states
    )
    body = ir.from_proto(onnx.parser.parse_graph(text.replace("@", "scan_")))
    op: Any = opset18  # its annotations are for scripts, not for a graph that is being traced
    batch = op.Shape(signal, end=1)
    learned = [
        op.Expand(tensor, op.Concat(batch, op.Constant(value_ints=list(tensor.shape)), axis=0))
        for tensor in (weight, bias, rates, skip)
    ]
    return op.Scan(signal, selection, *learned, body=body, num_scan_inputs=6)
