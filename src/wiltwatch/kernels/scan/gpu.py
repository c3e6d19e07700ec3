"""The selective scan's Triton kernels. `networks.scan_cuda` launches them.

A route is cut into chunks that run side by side, so one image is enough to fill a card. Each
chunk is first scanned from a state of 0 (`summarise`); the recurrence is linear, so a short pass
over the chunks then finds the state that each really starts from (`carry`); and the chunks run
again from there (`forward`, `backward`).

A program takes one chunk of one route and BLOCK channels. Arrays are contiguous:

    signal, d_out               (batch, cells, channels)
    steps, out, d_steps...      (batch, cells, 4, channels), steps after the softplus
    selection                   (batch, cells, 4, rank + 2 * states)
    edges, d_edges, d_rates     (batch, 4, chunks, states, channels)
    spans                       (batch, 4, chunks, channels): the sum of a chunk's steps

PADDED is the number of states, raised to a power of two. Past a route's end, steps read as 0,
which leaves a state as it is.
"""

# Triton reads annotations as types of its own, so only compile-time constants carry one.
# mypy: allow-untyped-defs, allow-incomplete-defs

import triton
import triton.language as tl


@triton.jit
def _program(
    cells, channels, states, CHUNK: tl.constexpr, PADDED: tl.constexpr, BLOCK: tl.constexpr
):
    """Return this program's chunk among all, its route, first time, states, channels and tile."""
    chunk, chunks = tl.program_id(0).to(tl.int64), tl.cdiv(cells, CHUNK)
    n, d = tl.arange(0, PADDED), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = (n < states)[:, None] & (d < channels)[None, :]
    tile = n[:, None] * channels + d[None, :]
    return chunk, chunk // chunks, chunk % chunks * CHUNK, n, d, tile, inside


@triton.jit
def _visit(route, time, cells, width):
    """Return where a route is at a time: its row of `signal`, and its row of `steps`."""
    direction, height = (route % 4).to(tl.int32), cells // width
    onward = tl.minimum(time.to(tl.int32), cells - 1)
    onward = tl.where(direction < 2, onward, cells - 1 - onward)
    cell = tl.where(direction % 2 == 0, onward, onward % height * width + onward // height)
    row = route // 4 * cells + cell
    return row, row * 4 + direction


@triton.jit
def _read(array, start, offsets, count, live):
    return tl.load(array + start + offsets, (offsets < count) & live, 0.0).to(tl.float32)


@triton.jit
def summarise(
    values, steps, selection, rates, edges, spans, cells, width, channels, rank, states,
    GRADIENT: tl.constexpr, CHUNK: tl.constexpr, PADDED: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Write what each chunk adds to the state that leaves it.

    With GRADIENT, `values` is `d_out`, and the state is its gradient, which flows backward.
    """
    chunk, route, start, n, d, tile, inside = _program(
        cells, channels, states, CHUNK, PADDED, BLOCK
    )
    rate = tl.load(rates + route % 4 * states * channels + tile, inside, 0.0)
    state, span = tl.zeros((PADDED, BLOCK), tl.float32), tl.zeros((BLOCK,), tl.float32)
    for i in range(CHUNK):
        time = start + (CHUNK - 1 - i if GRADIENT else i)
        row, slot = _visit(route, time, cells, width)
        live, own = time < cells, slot * (rank + 2 * states) + rank
        step = _read(steps, slot * channels, d, channels, live)
        value = _read(values, row * channels, d, channels, live)
        decay = tl.exp(step[None, :] * rate)
        if GRADIENT:
            read = _read(selection, own + states, n, states, live)
            state = decay * (state + read[:, None] * value[None, :])
        else:
            write = _read(selection, own, n, states, live)
            state = decay * state + write[:, None] * (step * value)[None, :]
        span += step
    tl.store(edges + chunk * states * channels + tile, state, inside)
    tl.store(spans + chunk * channels + d, span, d < channels)


@triton.jit
def carry(
    added, spans, rates, edges, chunks, channels, states,
    GRADIENT: tl.constexpr, PADDED: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Turn what each chunk adds into the state that enters it. A program takes a whole route."""
    _, route, _, _, d, tile, inside = _program(1, channels, states, 1, PADDED, BLOCK)
    rate = tl.load(rates + route % 4 * states * channels + tile, inside, 0.0)
    state = tl.zeros((PADDED, BLOCK), tl.float32)
    i = 0
    while i < chunks:
        chunk = route * chunks + (chunks - 1 - i if GRADIENT else i)
        span = tl.load(spans + chunk * channels + d, d < channels, 0.0)
        gain = tl.load(added + chunk * states * channels + tile, inside, 0.0)
        tl.store(edges + chunk * states * channels + tile, state, inside)
        state = tl.exp(span[None, :] * rate) * state + gain
        i += 1


@triton.jit
def forward(
    signal, steps, selection, rates, edges, out, cells, width, channels, rank, states,
    CHUNK: tl.constexpr, PADDED: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Write each direction's result."""
    chunk, route, start, n, d, tile, inside = _program(
        cells, channels, states, CHUNK, PADDED, BLOCK
    )
    rate = tl.load(rates + route % 4 * states * channels + tile, inside, 0.0)
    state = tl.load(edges + chunk * states * channels + tile, inside, 0.0)
    for i in range(CHUNK):
        row, slot = _visit(route, start + i, cells, width)
        live, own = start + i < cells, slot * (rank + 2 * states) + rank
        step = _read(steps, slot * channels, d, channels, live)
        value = _read(signal, row * channels, d, channels, live)
        write = _read(selection, own, n, states, live)
        read = _read(selection, own + states, n, states, live)
        state = tl.exp(step[None, :] * rate) * state + write[:, None] * (step * value)[None, :]
        tl.store(out + slot * channels + d, tl.sum(state * read[:, None], 0), (d < channels) & live)


@triton.jit
def backward(
    signal, steps, selection, rates, edges, d_edges, d_out, d_signal, d_steps, d_terms, d_rates,
    cells, width, channels, rank, states,
    CHUNK: tl.constexpr, PADDED: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Write each direction's gradients; `d_terms` is (batch, cells, 4, blocks, 2 * states).

    The gradient of a cell's exponent, `step * rate`, seems to need the state, which runs forward,
    and the state's gradient, which runs backward. But it equals the next cell's, plus `state * read
    * d_out`, minus `d_state * gain`. Each of those comes from one sweep, so no state is stored.
    """
    chunk, route, start, n, d, tile, inside = _program(
        cells, channels, states, CHUNK, PADDED, BLOCK
    )
    rate = tl.load(rates + route % 4 * states * channels + tile, inside, 0.0)
    state = tl.load(edges + chunk * states * channels + tile, inside, 0.0)
    d_rate, span = tl.zeros((PADDED, BLOCK), tl.float32), tl.zeros((BLOCK,), tl.float32)
    for i in range(CHUNK):
        row, slot = _visit(route, start + i, cells, width)
        live, own = start + i < cells, slot * (rank + 2 * states) + rank
        step = _read(steps, slot * channels, d, channels, live)
        value = _read(signal, row * channels, d, channels, live)
        d_result = _read(d_out, row * channels, d, channels, live)
        write = _read(selection, own, n, states, live)
        read = _read(selection, own + states, n, states, live)
        state = tl.exp(step[None, :] * rate) * state + write[:, None] * (step * value)[None, :]
        span += step
        d_read = state * d_result[None, :]
        d_rate += d_read * read[:, None] * span[None, :]
        terms = d_terms + (slot * tl.num_programs(1) + tl.program_id(1)) * 2 * states
        tl.store(terms + states + n, tl.sum(d_read, 1), (n < states) & live)
        through_state = tl.sum(d_read * read[:, None] * rate, 0)
        tl.store(d_steps + slot * channels + d, through_state, (d < channels) & live)
    tl.debug_barrier()
    d_state = tl.load(d_edges + chunk * states * channels + tile, inside, 0.0)
    d_rate += d_state * state * span[None, :]
    through_decay = tl.sum(d_state * state * rate, 0)
    for i in range(CHUNK):
        time = start + CHUNK - 1 - i
        row, slot = _visit(route, time, cells, width)
        live, own = time < cells, slot * (rank + 2 * states) + rank
        step = _read(steps, slot * channels, d, channels, live)
        value = _read(signal, row * channels, d, channels, live)
        d_result = _read(d_out, row * channels, d, channels, live)
        write = _read(selection, own, n, states, live)
        d_state += _read(selection, own + states, n, states, live)[:, None] * d_result[None, :]
        d_write, d_drive = d_state * (step * value)[None, :], tl.sum(d_state * write[:, None], 0)
        d_rate -= d_write * write[:, None] * span[None, :]
        through_decay += _read(d_steps, slot * channels, d, channels, live)
        through_decay -= tl.sum(d_write * write[:, None] * rate, 0)
        terms = d_terms + (slot * tl.num_programs(1) + tl.program_id(1)) * 2 * states
        tl.store(terms + n, tl.sum(d_write, 1), (n < states) & live)
        wanted = (d < channels) & live
        tl.store(d_steps + slot * channels + d, through_decay + d_drive * value, wanted)
        tl.store(d_signal + slot * channels + d, d_drive * step, wanted)
        d_state *= tl.exp(step[None, :] * rate)
        span -= step
    tl.store(d_rates + chunk * states * channels + tile, d_rate, inside)
