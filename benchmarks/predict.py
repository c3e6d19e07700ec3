"""A warm `Model.predict` on a 608 px tile, beside the network alone.

    python benchmarks/predict.py [--model discoloured]

The network alone is one OpenVINO request on an input that is already scaled and padded. The two
take turns, so that a busy moment slows both alike.
"""

import argparse
import time

import numpy as np

import wiltwatch
from wiltwatch.imagery.synthetic.forest import draw_forest

CALLS = 200


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    model = wiltwatch.load_model(parser.parse_args().model)
    tile, engine, inputs = draw_forest(608, 8)[0], model.predictor.engine, []
    infer = engine._infer
    engine._infer = lambda batch: inputs.append(batch) or infer(batch)
    found = model.predict(tile)
    engine._infer = infer
    jobs = {"predict": lambda: model.predict(tile), "network": lambda: [infer(b) for b in inputs]}
    times = {name: [] for name in jobs}
    for _ in range(CALLS):
        for name, job in jobs.items():
            wall, cpu = time.perf_counter(), time.process_time()
            job()
            times[name].append((time.perf_counter() - wall, time.process_time() - cpu))
    print(f"{engine.name}, input {inputs[0].shape}, {len(found)} boxes")
    whole, network = (1000 * np.median(times[name], axis=0) for name in jobs)
    for clock, a, b in zip(("Wall", "CPU"), whole, network, strict=True):
        print(f"{clock} time: predict {a:.2f} ms, network {b:.2f} ms, ratio {a / b:.2f}")


if __name__ == "__main__":
    main()
