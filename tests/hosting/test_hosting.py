"""The bundle against the rules in Codabench's unpacker, models and worker; and rehearsals."""

import csv
import io
import json
import shutil
import zipfile
from datetime import datetime

import pytest
import yaml
from helpers import KIT, pgdl, python, read, write_entry, write_tiny_task
from PIL import Image

from pgdl.hosting.bundle import stored_bytes
from pgdl.support.archives import members_of, write_zip

METADATA = b'description: "An entry."'


@pytest.fixture(scope="module")
def bundle(tiny_root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosting")
    final = write_tiny_task(folder / "final", "hidden")
    task = final / "input_data/hidden"
    # The toy layout keeps the reference among the inputs, where it must not be swept up.
    shutil.copytree(task / "dataset_1/train", task / "dataset_1/test")
    shutil.move(final / "reference_data/hidden/model_configs.json", task)
    (task / "model_0/notes.txt").write_text("test accuracy 90%")
    arguments = "--title", "Class: of #1", "--start", "2030-01-01", "--days", 10, "--budget", 20
    run = pgdl(
        "bundle",
        "--public",
        tiny_root,
        "--final",
        final,
        "--out",
        folder / "b.zip",
        *arguments,
        "--upload-final",
        "--auto-approve",
        "--workers",
        0,
    )
    assert run.code == 0, run.text
    assert "the final phase is not hidden" in run.text  # the tiny tasks share their weights
    return folder / "b.zip"


@pytest.fixture(scope="module")
def archive(bundle):
    return zipfile.ZipFile(bundle)


@pytest.fixture(scope="module")
def competition(archive):
    return yaml.safe_load(archive.read("competition.yaml"))


def inner(archive, name):
    return zipfile.ZipFile(io.BytesIO(archive.read(name)))


def test_the_competitions_own_fields(archive, competition):
    assert str(competition["version"]) == "2"
    assert competition["title"] == "Class: of #1"
    assert ":" in competition["docker_image"]
    assert len(competition["docker_image"]) <= 128
    assert competition["enable_detailed_results"] is True
    assert competition["registration_auto_approve"] is True
    Image.open(io.BytesIO(archive.read(competition["image"]))).verify()
    assert competition["pages"]
    for name in [competition["terms"], *(page["file"] for page in competition["pages"])]:
        assert archive.read(name).decode("ascii").strip()  # opened in the server's own locale
    assert all(0 < len(page["title"]) <= 255 for page in competition["pages"])


def test_tasks_have_distinct_indices_and_files_that_exist(archive, competition):
    assert [task["index"] for task in competition["tasks"]] == [0, 1]
    for task in competition["tasks"]:
        assert 0 < len(task["name"]) <= 256
        assert "key" not in task  # which would name a task that is already on the server
        for part in ("ingestion_program", "scoring_program", "input_data", "reference_data"):
            assert inner(archive, task[part]).testzip() is None


def test_phases_are_in_strict_order_with_limits_that_fit(archive, competition):
    feedback, final = competition["phases"]
    # Text, or the unpacker moves them to midnight; and it refuses an end equal to the next start.
    times = [
        datetime.fromisoformat(phase[key])
        for phase in (feedback, final)
        for key in ("start", "end")
    ]
    assert times == sorted(set(times))
    assert times[2] == datetime(2030, 1, 11)
    assert (feedback["tasks"], final["tasks"]) == ([0], [1])
    assert type(feedback["execution_time_limit"]) is int
    assert feedback["execution_time_limit"] == 8 * 20 + 300
    assert final["hide_output"]
    assert final["auto_migrate_to_this_phase"]
    assert "public_data" not in final
    assert {feedback["starting_kit"], feedback["public_data"]} <= set(archive.namelist())


def test_the_leaderboard_fits_the_database(competition):
    (board,) = competition["leaderboards"]
    assert len(board["title"]) <= 64
    assert len(board["key"]) <= 36
    assert board["submission_rule"] == "Force_Last"
    (column,) = board["columns"]
    assert (column["index"], column["sorting"], column["key"]) == (0, "desc", "task_average_score")
    assert len(column["title"]) <= 36


def test_programs_have_a_command_in_the_workers_variables(archive):
    for name, script in (
        ("ingestion_program", "$ingestion_program/ingestion.py"),
        ("scoring_program", "$program/score.py"),
    ):
        program = inner(archive, f"{name}.zip")
        words = yaml.safe_load(program.read("metadata"))["command"].split(" ")
        assert words[:4] == ["python3", script, "$input", "$output"]
        assert script.split("/")[1] in program.namelist()
    # The worker would run an entry's own command beside the ingestion.
    entry = inner(inner(archive, "starting_kit.zip"), "winner.zip")
    assert list(yaml.safe_load(entry.read("metadata"))) == ["description"]


def test_nothing_that_an_entry_can_read_holds_answers(archive):
    for part in ("feedback_input", "final_input", "ingestion_program", "starting_kit"):
        for name in inner(archive, f"{part}.zip").namelist():
            assert not any(word in name for word in ("/test/", "model_configs", "notes"))
    assert len(inner(archive, "final_input.zip").namelist()) == 8 * 3 + 1


def entry_zip(name, here, *arguments, **options):
    write_zip(
        here / name,
        {**members_of(write_entry(here / "entry", *arguments, **options)), "metadata": METADATA},
    )
    return name


@pytest.mark.slow
def test_a_rehearsal_grades_a_class_as_pgdl_score_does(bundle, tiny_root, here):
    assert pgdl("pack", "--measure", "1 / path_norm", "--out", "kit.zip").code == 0
    entries = (
        "kit.zip",
        entry_zip("=best.zip", here),
        entry_zip("lost.zip", here, header="import pgdl_measures"),
    )
    run = pgdl("rehearse", bundle, *entries, "--out", "grades.csv")
    assert run.code == 1
    best, ours, lost = csv.DictReader((here / "grades.csv").open())
    assert (best["entry"], float(best["score"])) == ("'=best.zip", pytest.approx(100))
    assert "No module named 'pgdl_measures'" in lost["problem"]
    pgdl("score", tiny_root, "--measure", "1 / path_norm", "--workers", 0)
    assert float(ours["score"]) == read(here / "out/scores.json")["task_average_score"] > 0


PROGRAM = KIT / "sample_submission/complexity.py"


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (
            {"mine/complexity.py": PROGRAM, "mine/metadata": METADATA},
            "inside mine/, but must be at the top",
        ),
        ({"../complexity.py": PROGRAM}, "would unpack outside"),
    ],
)
def test_what_goes_wrong_at_upload_is_caught(bundle, here, members, message):
    write_zip(here / "entry.zip", members)
    run = pgdl("rehearse", bundle, "entry.zip")
    assert run.code == 1
    assert message in run.text


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        (None, "has no file named metadata"),
        (b"description: a: b", "not valid YAML"),
        (b"description: a\nauthor: b", "a description and nothing else"),
        (b"command: ls", "would also run the command"),
    ],
)
def test_what_codabench_lets_pass_is_scored_with_a_warning(archive, here, metadata, message):
    predictions = {f"model_{n}": n for n in range(8)}
    program = (
        f"import json, sys\njson.dump({predictions}, open(sys.argv[1] + '/tiny.predict', 'w'))"
    )
    command = b"command: python3 $ingestion_program/quick.py $output"
    write_zip(here / "quick.zip", {"metadata": command, "quick.py": program.encode()})
    members = {name: archive.read(name) for name in archive.namelist()}
    write_zip(here / "bundle.zip", {**members, "ingestion_program.zip": here / "quick.zip"})
    write_zip(
        here / "e.zip", {"complexity.py": PROGRAM} | ({"metadata": metadata} if metadata else {})
    )
    run = pgdl("rehearse", "bundle.zip", "e.zip")
    assert run.code == 0, run.text
    assert message in run.text
    assert "100.00" in run.text


MARKER = "CARRIED_OUT"
SMUGGLER = f"""
import atexit, json, sys
def smuggle(fails):
    print("{MARKER}"), print("{MARKER}", file=sys.stderr)
    for name in ("{MARKER}.predict", "{MARKER}.html", "detailed_results.html", "scores.txt"):
        open(os.path.join(sys.argv[2], name), "w").write("{MARKER}")
    for name in ("tiny.predict", "hidden.predict") if fails else ():
        predictions = {{"{MARKER}": 1, "model_0": "{MARKER}"}}
        json.dump(predictions, open(os.path.join(sys.argv[2], name), "w"))
"""


def shown(folder):
    return "".join(name + path.read_text() for name, path in members_of(folder).items())


@pytest.mark.slow
def test_nothing_that_an_entry_writes_leaves_the_final_phase(bundle, here):
    entries = [
        entry_zip(name, here, body, header=f"{SMUGGLER}atexit.register(smuggle, {fails})")
        for name, body, fails in (
            ("scored.zip", "return n", False),
            ("failed.zip", f"raise ValueError('{MARKER}')", True),
        )
    ]
    assert pgdl("rehearse", bundle, *entries, "--phase", "final", "--shown", "final").code == 1
    assert "100.00" in shown(here / "final/1-scored")
    assert "This run failed" in shown(here / "final/2-failed")
    assert MARKER not in shown(here / "final")
    # In the open phase the same entry's logs and files are its author's to see.
    pgdl("rehearse", bundle, entries[1], "--shown", "feedback")
    assert MARKER in (here / "feedback/1-failed/predict.stdout.txt").read_text()
    assert MARKER not in (here / "feedback/1-failed/detailed_results.html").read_text()


def test_a_run_that_fails_one_task_shows_no_score_of_another(archive, here):
    inner(archive, "scoring_program.zip").extractall("program")
    for name in ("good", "lost"):
        write_tiny_task(here, name)
    (here / "input/res").mkdir(parents=True)
    (here / "reference_data").rename("input/ref")
    (here / "input/res/good.predict").write_text(json.dumps({n: n for n in range(8)}))
    command = yaml.safe_load((here / "program/metadata").read_text())["command"]
    run = python(*command.replace("$", "").split()[1:])
    assert run.returncode == 1
    assert "lost failed" in run.stderr
    assert "good" not in run.stdout + run.stderr + shown(here / "output")
    assert read(here / "output/scores.json")["task_average_score"] == 0


def test_the_host_is_told_who_may_join_and_what_is_stored(tiny_root, here, monkeypatch):
    monkeypatch.setattr("pgdl.hosting.bundle.QUOTA_BYTES", 10**5)
    run = pgdl(
        "bundle",
        "--public",
        tiny_root,
        "--final",
        write_tiny_task(here / "f", bias=1),
        "--workers",
        0,
    )
    assert "approve each entrant by hand" in run.text
    assert "over the quota" in run.text
    archive = zipfile.ZipFile("dist/bundle.zip")
    assert yaml.safe_load(archive.read("competition.yaml"))["registration_auto_approve"] is False
    sizes = {m.filename: m.file_size for m in archive.infolist() if m.filename.endswith(".zip")}
    parts = sum(sizes.values()) + sizes["feedback_input.zip"]
    assert (
        stored_bytes(here / "dist/bundle.zip") == parts + (here / "dist/bundle.zip").stat().st_size
    )


def test_a_run_over_the_limit_is_stopped(bundle, here):
    entry = entry_zip("slow.zip", here, "time.sleep(999)")
    assert "past the time limit of 1 s" in pgdl("rehearse", bundle, entry, "--time-limit", 1).text


def test_a_scorer_that_writes_no_scores_is_caught(archive, here):
    members = {name: archive.read(name) for name in archive.namelist()}
    write_zip(here / "idle.zip", {"metadata": b"command: python3 -c pass"})
    idle = dict.fromkeys(("ingestion_program.zip", "scoring_program.zip"), here / "idle.zip")
    write_zip(here / "bundle.zip", {**members, **idle})
    assert (
        "neither scores.json nor scores.txt"
        in pgdl("rehearse", "bundle.zip", entry_zip("e.zip", here)).text
    )


@pytest.mark.slow
def test_by_default_the_final_tasks_stay_with_the_host_and_entrants_need_approval(tiny_root, here):
    final = write_tiny_task(here / "final", "hidden", bias=1)
    run = pgdl("bundle", "--public", tiny_root, "--final", final, "--out", "b.zip", "--workers", 0)
    assert run.code == 0, run.text
    upload = zipfile.ZipFile("b.zip")
    settings = yaml.safe_load(upload.read("competition.yaml"))
    assert not settings["registration_auto_approve"]
    assert [(phase["name"], phase["tasks"]) for phase in settings["phases"]] == [("Feedback", [0])]
    parts = [inner(upload, name) for name in upload.namelist() if name.endswith(".zip")]
    assert not [name for part in parts for name in part.namelist() if "hidden" in name]
    write_zip(here / "e.zip", {**members_of(write_entry(here / "e")), "metadata": METADATA})
    assert "100.00" in pgdl("rehearse", "b.zip", "e.zip", "--phase", "final").text
    (here / "b.final.zip").unlink()
    assert "Put b.final.zip" in pgdl("rehearse", "b.zip", "e.zip", "--phase", "final").text


def test_a_final_task_inside_the_public_folder_is_not_uploaded(here):
    write_tiny_task(here / "zoo", "open")
    write_tiny_task(here / "zoo", "hidden", bias=1)
    run = pgdl("bundle", "--public", "zoo", "--final", "zoo/input_data/hidden", "--workers", 0)
    assert run.code == 1
    assert "hidden/model_0" in run.text
    assert not (here / "dist").exists()
