"""The manual is whole and current, and every example in it runs, in a folder with the files that it names."""

import inspect
import json
import os
import re
import runpy
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import boxdecode as bd
from boxdecode.cli import main
from boxdecode.exports.catalog import EXPORTS
from boxdecode.options import OPTIONS
from scripts import build_reference
from tests.support.manual import PHOTO, code_blocks, given_to, one_frame, run_examples, write_readers_files
from tests.support.shared import ROOT, shared_path

README, DOCS = ROOT / "README.md", sorted(ROOT.glob("docs/*.md"))
PUBLIC = [public for names in build_reference.SECTIONS.values() for public in names]
ENTRIES = dict(entry for public in PUBLIC for entry in build_reference.entries(public))


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def section(page, title):
    return (ROOT / "docs" / page).read_text().partition(f"\n## {title}\n")[2].partition("\n## ")[0]


def links(page):
    """Each one's file, and its heading or ""."""
    for name, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        yield (page.parent / name).resolve() if name else page, heading


def headings(page):
    titles = re.findall(r"^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.fixture(scope="module")
def readers_files(tmp_path_factory):
    write_readers_files(folder := tmp_path_factory.mktemp("reader"))
    return folder


@pytest.fixture(scope="module")
def frames_names(readers_files):
    return one_frame(readers_files / "model.onnx")


@pytest.fixture
def in_clone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")


@pytest.fixture
def in_readers_folder(in_clone, readers_files):
    for source in readers_files.iterdir():
        Path(source.name).symlink_to(source)


def test_the_first_example_needs_only_a_clone(in_clone, capsys):
    code = next(code for language, code in code_blocks(README.read_text()) if language == "python")
    exec(code, {})
    assert f"  # {capsys.readouterr().out}" in code
    picture = np.asarray(Image.open("detections.png"))
    assert (picture != np.asarray(Image.open(PHOTO))).any()

    recipe = re.search(r"\nexample:.*\n\t\S+ (.*)", (ROOT / "Makefile").read_text())[1]
    Path("detections.png").unlink()
    assert main(recipe.split()) == 0
    np.testing.assert_array_equal(Image.open("detections.png"), picture)


@each([page for page in (README, *DOCS) if page != build_reference.PAGE])
def test_the_examples_of_each_page(page, in_readers_folder, frames_names):
    run_examples(page.read_text(), {name: frames_names[name] for name in ("frame", "outputs")})


def test_the_way_to_an_accelerator_with_trained_weights(in_clone):
    Path("float.onnx").symlink_to(shared_path("models/yolov8n_384x640.onnx"))
    Path("photos").symlink_to(shared_path("photos"))
    run_examples((ROOT / "docs/to-an-accelerator.md").read_text(), {})


@pytest.mark.parametrize("name", [name for name, one in ENTRIES.items() if "Example:" in (one.__doc__ or "")])
def test_the_example_of_each_docstring(name, in_readers_folder, frames_names):
    run_examples("\n".join(build_reference.described(name, ENTRIES[name])), given_to(name, frames_names))


@pytest.mark.parametrize("name", ENTRIES)
def test_docstrings_have_their_arguments_and_an_example(name):
    entry = ENTRIES[name]
    assert entry.__doc__
    text = inspect.cleandoc(entry.__doc__)
    given = build_reference.parameters(entry)[0] if build_reference.is_called(entry) else []
    if entry is bd.Params:  # The others are in the lifecycle's table.
        given = [one for one in given if one.default is one.empty]
    listed = ", ".join(re.findall(r"^    (\w[\w, ]*):", text, re.MULTILINE)).split(", ")
    assert [one.name for one in given if one.name not in listed] == []
    assert "\nExample:\n" in text or not (given or name in bd.__all__)


def test_the_reference_has_every_public_name_and_is_current():
    assert [name for name in bd.__all__ if name not in ENTRIES] == ["wire"]
    is_current = build_reference.PAGE.read_text(encoding="utf-8") == build_reference.reference()
    assert is_current, "run python scripts/build_reference.py"


def test_the_table_has_every_export_with_what_it_was_checked_on():
    rows = [row.split("|")[1:-1] for row in section("exports.md", "Supported forms").splitlines()]
    forms = [row for row in rows if len(row) == 4][2:]
    assert {name for row in forms for name in re.findall(r"`(\w+)`", row[0])} == set(EXPORTS)
    assert [row for row in forms if not re.match(" (trained|rearranged|seeded|only)", row[3])] == []


def test_the_tables_have_every_option():
    options, params = section("exports.md", "Options"), section("lifecycle.md", "Params")
    assert [name for name in OPTIONS if f"`{name}`" not in options] == ["model_size"]
    assert [field.name for field in fields(bd.Params) if f"`{field.name}`" not in params] == []


@each([README, ROOT / "CHANGELOG.md", ROOT / "examples/README.md", *DOCS])
def test_links_lead_somewhere(page):
    assert [file.name for file, _ in links(page) if not file.exists()] == []
    assert [(file.name, part) for file, part in links(page) if part and part not in headings(file)] == []


def test_the_index_has_every_page():
    assert {page.resolve() for page in DOCS} <= {file for file, _ in links(README)}


def test_the_version(capsys):
    assert re.fullmatch(r"\d+\.\d+\.\d+", bd.__version__)
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"boxdecode, version {bd.__version__}\n"


def test_the_pose_example(capsys):
    runpy.run_path(ROOT / "examples/dfl_pose.py")
    assert capsys.readouterr().out == "1 person at [24, 104, 120, 120], score 0.95, nose at [80.0, 160.0]\n"


def test_the_ray_example(tmp_path):
    pytest.importorskip("ray.data")
    model = shared_path("models/yolov8n-seg_int8.onnx")
    command = [sys.executable, ROOT / "examples/ray_data.py", model, shared_path("photos")]
    environment = os.environ | {"RAY_ADDRESS": "local", "RAY_USAGE_STATS_ENABLED": "0"}
    subprocess.run([*command, tmp_path], check=True, timeout=240, env=environment)
    records = [json.loads(line) for path in tmp_path.glob("*.json") for line in path.read_text().splitlines()]
    found = {(Path(record["image_id"]).stem, record["category_id"]) for record in records}
    assert found >= {("astronaut", 1), ("chelsea", 17), ("coffee", 47)}
