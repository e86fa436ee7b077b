"""The package lists of environments that are left out, and the opening of the report."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from hpcferry.model.files.locations import Location
from hpcferry.model.migration.packages import Packages, Tool, environment_name
from tests.rig.account import report_of
from tests.rig.trees import names, write

FORGE = "https://conda.anaconda.org/conda-forge/linux-64"


def conda_package(environment, record, channel=FORGE):
    write(environment / f"conda-meta/{record}.json", json.dumps({"channel": channel, "files": []}).encode())


def python_package(environment, record, installer=b"pip\n"):
    return write(environment / f"lib/python3.11/site-packages/{record}.dist-info/INSTALLER", installer).parent


def venv(folder, *records):
    write(folder / "pyvenv.cfg", b"version = 3.11.4\n")
    for record in records:
        python_package(folder, record)
    return folder


def entries(file):
    return [line for line in Path(file).read_text().splitlines() if line and not line.startswith("#")]


def test_each_environment_that_is_left_out_gets_a_list_at_both_ends(small):
    base = small.a.root / "miniconda3"
    ocean = base / "envs/ocean"
    conda_package(base, "conda-24.1.2-py311_0", "https://repo.anaconda.com/pkgs/main/linux-64")
    conda_package(ocean, "python-3.11.4-h2755cc3_0_cpython")
    conda_package(ocean, "matplotlib-base-3.8.0-py311_1")
    conda_package(ocean, "ours-1.0-0", "https://conda.anaconda.org/t/SECRET/lab/noarch")
    python_package(ocean, "matplotlib-3.8.0", b"conda")
    python_package(ocean, "cmocean-3.0.3")
    write(python_package(ocean, "mymodel-0.1") / "direct_url.json", b"{}")
    venv(small.a.root / "moved", "six-1.16.0")
    small.plan('leave_out = ["miniconda3"]')
    assert (small.run(), small.prove()) == ([], [])
    first, second = small.progress.verdict.package_lists
    assert entries(first.file) == [
        'name: "miniconda3"',
        "channels:",
        '  - "defaults"',
        "dependencies:",
        "  - conda=24.1.2",
    ]
    assert entries(second.file) == [
        *('name: "ocean"', "channels:", '  - "conda-forge"', '  - "nodefaults"', "dependencies:"),
        *("  - matplotlib-base=3.8.0", "  - python=3.11.4", "  - pip", "  - pip:", "      - cmocean==3.0.3"),
    ]
    text = Path(second.file).read_text()
    assert "# mymodel-0.1: it was installed from" in text and "# ours-1.0-0" in text and "SECRET" not in text
    [copy] = small.b.home.glob("hpcferry-packages-*/ocean-environment.yml")
    assert copy.read_text() == text
    for said in (f"conda env create -f {copy}", second.file, "Rebuild 2 environments", "2 more packages by hand"):
        assert said in report_of(small.path)


def test_the_command_in_the_report_rebuilds_a_python_environment(small, tmp_path):
    venv(small.a.root / "my model/.venv", "tiny_lib-1.2")
    small.plan('leave_out = ["my model/.venv"]')
    small.run()
    small.prove()
    [saved] = small.progress.verdict.package_lists
    (tmp_path / "wheels").mkdir()
    with zipfile.ZipFile(tmp_path / "wheels/tiny_lib-1.2-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny_lib.py", "")
        wheel.writestr("tiny_lib-1.2.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny-lib\nVersion: 1.2\n")
        wheel.writestr("tiny_lib-1.2.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny_lib-1.2.dist-info/RECORD", "")
    offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path / "wheels"), "PIP_CONFIG_FILE": "/dev/null"}
    variables = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "HOME": str(tmp_path), **offline}
    subprocess.run(["sh", "-c", saved.command], cwd=tmp_path, env=variables, check=True)
    assert list(tmp_path.glob("my-model-venv/lib/*/site-packages/tiny_lib.py"))


def test_a_list_follows_its_environment_replaces_no_edit_and_outlives_the_environment(small):
    environment = venv(small.a.root / "ocean", "six-1.16.0")
    small.plan('leave_out = ["ocean"]')
    small.run()
    first = Path(small.progress.package_lists[0].file)
    assert entries(first) == ["six==1.16.0"]
    small.prove()
    [copy] = small.b.home.glob("hpcferry-packages-*/*")
    assert names(first.parent) == [first.name]
    for file in (first, copy):
        file.write_text("edited")
    python_package(environment, "numpy-2.0.0rc1")
    small.prove()
    shutil.rmtree(environment)
    small.prove()
    [saved] = small.progress.verdict.package_lists
    assert entries(saved.file) == entries(saved.copy.path.decode()) == ["numpy==2.0.0rc1", "six==1.16.0"]
    assert first.read_text() == copy.read_text() == "edited"
    assert "no newer list could be made" in report_of(small.path)


def test_an_environment_that_cannot_be_read_is_named_and_gets_no_list(small):
    locked = venv(small.a.root / "<b>ocean", "six-1.16.0") / "lib/python3.11/site-packages"
    locked.chmod(0)
    small.plan('leave_out = ["<b>ocean"]')
    small.run()
    small.prove()
    locked.chmod(0o700)
    report = report_of(small.path)
    assert "Save the package list of 1 environment yourself" in report and "No list was saved" in report
    assert "Rebuild 1" not in report and "<b>" not in report


@pytest.mark.parametrize("tool", Tool)
def test_an_odd_name_from_the_server_stays_a_comment(tool, tmp_path):
    packages = Packages(tool)
    for record in (b"--index-url=x-1.0", b"a\n-e .-1.0", b"x-1.0 --hash", b"\xff\xe2\x80\xa8-1", b"torch-2.1+cu118"):
        packages.add_pip(record + b".dist-info")
        packages.add_conda(record + b"\n-0.json", "")
    packages.add_conda(b"a-1-0.json", "https://me:password@example.org/channel")
    file = write(tmp_path / "list", packages.as_file("x", Location("a", b"/a\nb")))
    assert entries(file) == ([] if tool is Tool.PIP else ['name: "x"', "dependencies:"])
    assert len(packages.by_hand) == 11 and "password" not in file.read_text()
    assert environment_name(b"/x/--a $(b);") == "a-b"


def test_the_report_and_the_command_open_with_the_total_and_what_is_left_to_do(small, command):
    venv(small.a.root / "ocean", "six-1.16.0")
    write(small.a.root / "job.sh", script := f"cd {small.a.root}\n".encode())
    small.plan('leave_out = ["ocean", "ocean/lib"]')
    small.run()
    write(small.copy / "one/file", b"DATA")
    result = command("migrate", small.path)
    proof = command("migrate", small.path, "--json").events[-1]
    assert proof["total"] == {
        "files": 2,
        "size": 4 + len(script),
        "links": 0,
        "missing": 1,
        "left_out_files": 2,
        "left_out_size": 21,
        "skipped_areas": 0,
    }
    assert [step.split()[0] for step in proof["to_do"]] == ["Copy", "Read", "Rebuild", "Correct"]
    assert proof["package_lists"][0]["packages"] == 1
    for text, details in ((report_of(small.path), "How it was checked"), (result.stdout, "The report is")):
        places = [text.index(said) for said in ("Arrived and verified: 2 files", *proof["to_do"], details)]
        assert places == sorted(places)
