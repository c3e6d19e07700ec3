import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from typer.testing import CliRunner

from wiltwatch.api import convert as api
from wiltwatch.api.convert import convert_model
from wiltwatch.api.predict import predict_images
from wiltwatch.cli.convert import convert
from wiltwatch.core.progress import silent
from wiltwatch.errors import WiltwatchError
from wiltwatch.evaluation.builds.pictures import BuildPictures
from wiltwatch.geo.boxes import Detections
from wiltwatch.imagery.synthetic.forest import draw_forest
from wiltwatch.inference import engine
from wiltwatch.inference.agreement import count_agreement
from wiltwatch.inference.builds.build import Build
from wiltwatch.inference.card import Card, Model, load_model
from wiltwatch.inference.engines import ort
from wiltwatch.inference.engines.cpu import CpuEngine
from wiltwatch.inference.engines.ort import CPU, CUDA, TENSORRT, OrtEngine


def card_for(task, **fields):
    own = {"detect": {"strides": (8, 16)}, "classify": {"chip": 32}}.get(task, {})
    common = {"architecture": "toy", "scale": 1, "box_pixels": (8, 16, 32), "multiple": 16}
    return Card(task=task, **{"classes": ["a", "b"], "threshold": 0.5} | common | own | fields)


def toy_model(folder, task):
    """Two convolutions that take what is redder than green for the first class."""
    tail = {
        "segment": "scores = Sigmoid (logits)",
        "classify": "m = GlobalMaxPool (logits)\n f = Flatten (m)\n scores = Sigmoid (f)",
    }[task]
    shape = "n, 2, h, w" if task == "segment" else "n, 2"
    network = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["": 18]>
        toy (float[n, 3, h, w] image) => (float[{shape}] scores) {{
            [blur] a = Conv <pads = [1, 1, 1, 1]> (image, first)
            [relu] b = Relu (a)
            [head] logits = Conv (b, second, bias)
            {tail}
        }}""")
    weights = {
        "first": np.array([[1, -1, 0], [-1, 1, 0]])[..., None, None] * np.ones((3, 3)) / 9,
        "second": np.array([[0.2, 0], [0, 0]])[..., None, None],
        "bias": np.array([-3, -1 if task == "classify" else -9]),
    }
    for name, values in weights.items():
        network.graph.initializer.append(onnx.numpy_helper.from_array(values.astype("f"), name))
    folder.mkdir()
    onnx.save(network, folder / "model.onnx")
    card_for(task).write(folder)
    return folder


@pytest.fixture(autouse=True, scope="module")
def brief_timing():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("wiltwatch.evaluation.trials.TIMED_SECONDS", 0)
        yield


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    root = tmp_path_factory.mktemp("tiles")
    for seed, split in enumerate(["train"] * 3 + ["val"] * 3 + ["test"]):
        pixels, boxes = draw_forest(320, 4, seed)
        for kind in ("images", "labels"):
            (root / split / kind).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / split / "images" / f"{seed}.png", compress_level=1)
        rows = np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]]) / 320
        text = "".join(f"0 {x} {y} {w} {h}\n" for x, y, w, h in rows)
        (root / split / "labels" / f"{seed}.txt").write_text(text)
    (root / "classes.txt").write_text("discoloured\n")
    return root


@pytest.fixture(scope="module")
def builds(tiles, tmp_path_factory):
    return convert_model("discoloured", tmp_path_factory.mktemp("b") / "builds", dataset=tiles)


def test_each_build_is_scored_beside_the_original(builds):
    assert (builds.width, builds.height, builds.metric) == (160, 160, "ap50")
    assert [build.name for build in builds.builds] == ["onnx", "onnx-int8", "openvino"]
    for build in builds.builds:
        assert (build.refused, build.agreement) == ("", 1) and build.verdicts >= 12
        assert build.accuracy == pytest.approx(builds.original.accuracy, abs=0.02)
    assert builds.builds[1].megabytes < builds.original.megabytes / 3


@pytest.mark.parametrize("name", api.FORMATS)
def test_a_build_finds_the_same_trees_in_a_picture_of_another_size(builds, name, tmp_path):
    Image.fromarray(draw_forest(700, 12, 5)[0][:260]).save(tmp_path / "wide.png")
    expected, found = (
        sorted((row.xmin, row.ymin) for row in predict_images(tmp_path, model=m, threshold=0.3))
        for m in (None, builds.folder / name)
    )
    assert len(expected) >= 4
    assert np.abs(np.array(expected)[:, None] - found).max(axis=2).min(axis=1).max() < 4
    assert len(found) == len(expected)


@pytest.mark.parametrize("name", ["onnx", "onnx-int8"])
def test_onnx_builds_are_standard_and_agree_across_runtimes(builds, name):
    model = load_model(builds.folder / name)
    network = onnx.load(model.file("model.onnx"))
    onnx.checker.check_model(network, full_check=True)
    assert [opset.domain for opset in network.opset_import] == [""]
    ends = [*network.graph.input, *network.graph.output]
    shapes = [[axis.dim_value for axis in end.type.tensor_type.shape.dim] for end in ends]
    assert shapes == [[1, 3, 160, 160], [1, 400, 1], [1, 400, 4]]
    pixels = draw_forest(448, 4)[0][::2, ::2].copy()
    ours, theirs = CpuEngine(model, 1, exact=True).raw(pixels), OrtEngine(model, [CPU]).raw(pixels)
    assert ours[0].max() > 0.3 and np.abs(ours[0] - theirs[0]).max() < 0.05


def test_int8_is_what_tensorrt_and_older_processors_take(builds):
    graph = onnx.load(builds.folder / "onnx-int8" / "model.onnx").graph
    values = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = [node for node in graph.node if node.op_type == "DequantizeLinear"]
    weights = [values[node.input[0]] for node in nodes if node.input[0] in values]
    assert len(weights) == 30 and all(w.dtype == np.int8 and abs(w).max() <= 64 for w in weights)
    assert all(values[n.input[2]].dtype == np.int8 and not values[n.input[2]].any() for n in nodes)


@pytest.mark.parametrize("task", ["segment", "classify"])
def test_mask_and_chip_models_convert(task, tiles, tmp_path):
    folder = toy_model(tmp_path / "toy", task)
    size = (96, 64) if task == "segment" else None
    report = convert_model(folder, tmp_path / "b", pictures=tiles, size=size)
    forest = draw_forest(320, 4)[0]
    batch = forest[None, :208] if size else np.stack([forest[:32, :32], forest[64:96, 64:96]])
    expected = CpuEngine(load_model(folder), 1, exact=True).scores(batch)
    assert np.ptp(expected[:, 0]) > 0.8
    for build in report.builds:
        assert build.agreement > 0.95 and build.accuracy is None
        found = CpuEngine(load_model(tmp_path / "b" / build.name), 1, exact=True).scores(batch)
        np.testing.assert_allclose(found, expected, atol=0.1 if "int8" in build.name else 0.005)


@given(sides=st.lists(st.integers(1, 24), min_size=4, max_size=4), detects=st.booleans())
def test_stitching_puts_every_cell_in_its_place(sides, detects):
    card = card_for("detect" if detects else "segment")
    height, width, *window = (16 * side for side in sides)

    def infer(batch):
        if not detects:
            return {"scores": batch[..., :2].transpose(0, 3, 1, 2)}
        cells = np.hstack([batch[:, ::s, ::s].reshape(1, -1, 4) for s in card.strides])
        return {"scores": cells[..., :2], "distances": cells}

    def fixed(batch):
        assert batch.shape == (1, window[1], window[0], 4)
        return infer(batch)

    batch = np.arange(height * width * 4, dtype=np.float32).reshape(1, height, width, 4)
    found = Build("onnx", *window).run(fixed, card, batch)
    assert all(np.array_equal(found[name], cells) for name, cells in infer(batch).items())


def test_agreement_on_worked_examples():
    def plants(*rows):
        at, scores, labels = np.array(rows).T
        return Detections(at[:, None] + [0, 0, 9, 9], scores, labels.astype(int))

    # The same, a close call, another class, one lost, one faded, one invented, and one unlisted.
    first = plants((0, 0.9, 0), (20, 0.51, 0), (40, 0.9, 0), (60, 0.9, 0), (80, 0.9, 0))
    second = plants(
        (1, 0.7, 0), (20, 0.48, 0), (40, 0.9, 1), (80, 0.47, 0), (100, 0.6, 0), (120, 0.49, 0)
    )
    assert count_agreement(card_for("detect"), first, second) == (2, 6)
    pixels = np.array([[0.9, 0.51, 0.9, 0.1, 0.1], [0.7, 0.49, 0.2, 0.8, 0.3]])[:, None, None]
    assert count_agreement(card_for("segment", classes=["a"]), *pixels) == (2, 4)
    chips = np.array([[0.9, 0.1], [0.7, 0.3], [0.3, 0.7]])
    assert [count_agreement(card_for("classify"), chips[0], c) for c in chips[1:]] == [
        (1, 1),
        (0, 1),
    ]


def test_a_build_that_disagrees_is_refused(tiles, tmp_path, monkeypatch):
    folder, write_build = toy_model(tmp_path / "toy", "segment"), api.write_build
    blind = toy_model(tmp_path / "blind", "segment")
    network = onnx.load(blind / "model.onnx")
    network.graph.initializer[2].CopyFrom(
        onnx.numpy_helper.from_array(np.float32([-9, -9]), "bias")
    )
    onnx.save(network, blind / "model.onnx")

    def spoilt(model, build, *rest):
        return write_build(model if build.format == "onnx" else load_model(blind), build, *rest)

    monkeypatch.setattr(api, "write_build", spoilt)
    app = typer.Typer()
    app.command()(convert)
    options = ["--pictures", str(tiles), "--format", ",".join(api.FORMATS), "--json"]
    done = CliRunner().invoke(app, [str(folder), "-o", str(tmp_path / "b"), *options])
    reasons = [build["refused"] for build in json.loads(done.stdout)["builds"]]
    assert done.exit_code == 1 and not reasons[0]
    assert "verdicts" in reasons[1] and "outputs" in reasons[2]
    assert sorted(path.name for path in (tmp_path / "b").iterdir()) == ["onnx", "report.json"]
    with pytest.raises(WiltwatchError, match="No build"):
        convert_model(folder, tmp_path / "c", formats=["openvino"], size=128)
    assert not (tmp_path / "c").exists()


def test_val_and_test_are_never_calibrated_on(tiles):
    def find(dataset, folder):
        found = BuildPictures.find(load_model().card, dataset, folder, None, None, silent)
        return ["".join(sorted(p.stem for p in part)) for part in (found.calibration, found.checks)]

    assert find(tiles, None) == find(tiles, tiles) == ["012", "345"]
    assert find(None, tiles) == ["024", "135"]
    for places in [(tiles, tiles / "val"), (None, tiles / "test" / "images")]:
        with pytest.raises(WiltwatchError, match="never calibrated on"):
            find(*places)


def test_mistakes_name_their_cure(builds, tmp_path):
    for model, options, message in [
        (builds.folder / "onnx", {}, "is a build"),
        ("discoloured", {"formats": ["onnx-int8"]}, "Add --data"),
        ("discoloured", {"formats": ["tflite"]}, "no format"),
        ("discoloured", {"size": 10**6}, "Give 64 to 4096"),
    ]:
        with pytest.raises(WiltwatchError, match=message):
            convert_model(model, tmp_path / "b", **options)
    broken = shutil.copytree(builds.folder / "openvino", tmp_path / "broken")
    (broken / "model.bin").write_bytes(b"short")
    with pytest.raises(WiltwatchError, match="cannot be run"):
        CpuEngine(load_model(broken), 1)(np.zeros((160, 160, 3), np.uint8))
    (broken / "build.json").write_text('{"format": "onnx", "width": 100, "height": 100}')
    with pytest.raises(WiltwatchError, match="no multiple of 16"):
        CpuEngine(load_model(broken), 1)


@pytest.mark.parametrize(
    ("name", "working", "expected"),
    [
        ("onnx-int8", [TENSORRT, CUDA], "ONNX Runtime TensorRT int8"),
        ("onnx", [CUDA], "ONNX Runtime CUDA float32"),
        ("onnx", [], "OpenVINO"),
        ("openvino", [TENSORRT, CUDA], "OpenVINO"),
        ("original", [TENSORRT, CUDA], "ONNX Runtime CUDA"),
    ],
)
def test_the_best_provider_that_works_is_used(
    builds, name, working, expected, tmp_path, monkeypatch
):
    """A stand-in for a GPU build: TensorRT fails loudly, and CUDA drops to the CPU quietly."""
    real = ort.load_onnxruntime()

    def session(network, providers, **_):
        first, options = providers[0]
        if first == TENSORRT and first not in working:
            raise RuntimeError("libnvinfer.so is missing")
        assert first != TENSORRT or options["trt_engine_cache_path"].startswith(str(tmp_path))
        opened = real.InferenceSession(network, providers=[CPU])
        opened.get_providers = lambda: [first if first in working else CPU]
        return opened

    listed = [TENSORRT, CUDA, CPU].copy
    fake = SimpleNamespace(InferenceSession=session, get_available_providers=listed, __version__=1)
    monkeypatch.setattr(ort, "load_onnxruntime", lambda: fake)
    monkeypatch.setattr(engine, "_has_driver", lambda: True)
    monkeypatch.setattr(engine, "_has_cuda", lambda: False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    model = load_model() if name == "original" else Model(builds.folder / name, load_model().card)
    assert engine.open_engine(model, 100).name.startswith(expected)


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_converting_opens_no_connection_and_needs_no_torch(tiles, tmp_path, monkeypatch):
    for name in ("CI", "ORT_DISABLE_TELEMETRY"):
        monkeypatch.delenv(name, raising=False)
    toy_model(tmp_path / "toy", "segment")
    program = f"""
import sys, wiltwatch.evaluation.builds.runs
from wiltwatch.api.convert import convert_model
wiltwatch.evaluation.trials.TIMED_SECONDS = 0
convert_model("toy", "b", pictures={str(tiles)!r})
assert "torch" not in sys.modules
"""
    trace = ("strace", "-f", "-e", "trace=socket,connect", "-o", "calls")
    done = subprocess.run(
        [*trace, sys.executable, "-c", program], cwd=tmp_path, capture_output=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert "AF_INET" not in (tmp_path / "calls").read_text()
