"""Assigning a batch's files to students, and reading each student's files."""

import io
import json
import os
import random
import subprocess
import sys
import unicodedata
import zipfile

import pytest

from course_tools.grading import submission_reader
from course_tools.grading.gradebook import make_file_stem
from course_tools.grading.submissions import group_files_by_student, open_submission
from course_utils.errors import CourseError

L3, L5, L7 = "03_self_attention", "05_positions", "07_masks"


def make_notebook(*sources):
    return json.dumps({"cells": [{"cell_type": "code", "source": source} for source in sources]})


ATTENTION = make_notebook("def attention(): ...")
POSITIONS = make_notebook("def rotate(): ...")


def make_files(paths):
    """Notebooks answer lesson 05 if their path says so, and lesson 03 otherwise."""
    if isinstance(paths, dict):
        return paths
    return {
        path: POSITIONS if "positions" in path or "_05" in path else ATTENTION for path in paths
    }


def make_zip(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in make_files(files).items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return data.getvalue()


def write_files(directory, files):
    for name, content in make_files(files).items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith("/"):
            path.mkdir()
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            os.utime(path, (1e9, 1e9))
    return directory


def read_source(source, known=()):
    students = group_files_by_student(source, source.parent / "out", known)
    return {student: open_submission(files) for student, files in students.items()}


def count_notebooks(submissions):
    return {student: len(submission.notebooks) for student, submission in submissions.items()}


@pytest.fixture
def read_zip(tmp_path):
    def read_archive(files, known=()):
        (tmp_path / "batch.zip").write_bytes(make_zip(files))
        return read_source(tmp_path / "batch.zip", known)

    return read_archive


@pytest.fixture(params=["zip", "directory"])
def read_batch(request, read_zip, tmp_path_factory):
    def read_directory(files, known=()):
        return read_source(write_files(tmp_path_factory.mktemp("in") / "batch", files), known)

    return read_zip if request.param == "zip" else read_directory


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (f"onea_340934_208490284_{L3}.ipynb", "onea (340934)"),
        ("onea_LATE_340934_208490284_work-1.ipynb", "onea (340934)"),
        ("group_2_77_9001_a.ipynb", "group_2 (77)"),
        ("LATE_anon_aB3x9_208490284_a.ipynb", "anon (aB3x9)"),
        ("onea_340934_text.html", "onea (340934)"),
        ("शर्माअमित_12_9001_a.ipynb", "शर्माअमित (12)"),
        ("jose\u0301_12_9001_a.ipynb", "josé (12)"),
        ("Élève Un_4006831_assignsubmission_file_/a.ipynb", "Élève Un (4006831)"),
        ("Participant_87681_assignsubmission_file/a.ipynb", "Participant (87681)"),
        (f"Student A_12_assignsubmission_file_{L3}.ipynb", "Student A (12)"),
        ("Student A_12_assignsubmission_onlinetext/onlinetext.html", "Student A (12)"),
        ("Week 3_ab_123_attempt_2026-10-05-14-02-11_a.ipynb", "ab_123"),
        ("Week_3_ab123_attempt_2026-10-05-14-02-11.txt", "ab123"),
        (f"s_1_{L3}.ipynb", "s_1"),
        (f"ab-1_{L3}.ipynb", "ab-1"),
        ("a.b - 03_Self_Attention (1).IPYNB", "a.b"),
        ("ann 03-self-attention.ipynb.txt", "ann"),
        (f"hw_{L3}_s2.ipynb", "hw_s2"),
        (f"{L3}-s2.ipynb", "s2"),
        (f"{L3}_1042.ipynb", "1042"),
        (f"{L3}.ipynb", L3),
        ("ann_final.ipynb", "ann_final"),
        (f"a/exercises/{L3}.ipynb", "a"),
        (f"ann/ann_{L3}.ipynb", "ann"),
        ("ann/anything.ipynb", "ann"),
        ("a\\work.ipynb", "a"),
        ("/etc/../x.ipynb", "etc"),
        ("red\x1b[31m.ipynb", "red?[31m"),
    ],
)
def test_student_name_is_extracted_from_one_path(read_zip, path, expected):
    assert list(read_zip([path, "__MACOSX/._a", ".DS_Store"])) == [expected]


SUFFIXES = ["-1", " (1)", "(12)", " copy", " - Copy (2)", "-Copy1", "-checkpoint", " 2", "_final"]


@pytest.mark.parametrize(
    "stem",
    [f"s1_{L5}{suffix}" for suffix in SUFFIXES]
    + [f"{L5}_s1", f"{L5}-s1-1", f"Copy of s1_{L5}", "s1 (1)", "s1 copy", "s1-checkpoint"],
)
def test_copy_suffix_does_not_change_student_name(read_zip, stem):
    batch = [f"s1_{L3}.ipynb", f"{stem}.ipynb", f"s10_{L3}.ipynb"]
    assert count_notebooks(read_zip(batch)) == {"s1": 2, "s10": 1}
    assert list(read_zip([f"{stem}.ipynb"])) == ["s1"]


LAYOUTS = {
    "numbers that resemble Canvas ids": (
        ["hw_3_1042_jane.ipynb", "hw_3_1043_bob.ipynb"],
        {"hw_3_1042_jane": 1, "hw_3_1043_bob": 1},
    ),
    "letter case": ([f"Ann_{L3}.ipynb", f"ann_{L5}.ipynb"], {"Ann": 2}),
    "versions": (["ann_draft.ipynb", "ann_final.ipynb", "bob.ipynb"], {"ann": 2, "bob": 1}),
    "assignment prefixes": (["hw3_ann.ipynb", "hw4_ann.ipynb"], {"ann": 2}),
    "numbered copy": (["ann.ipynb", "ann-1.ipynb"], {"ann": 2}),
    "lesson numbers": (["ann_03.ipynb", "ann_05.ipynb"], {"ann": 2}),
    "numbered students": (["s-1.ipynb", "s-2.ipynb", "s-3.ipynb"], {"s-1": 1, "s-2": 1, "s-3": 1}),
    "numbered downloads": (["work.ipynb", "work (1).ipynb"], {"work": 1, "work (1)": 1}),
    "no notebook": (["ann.ipynb", "ann_report.pdf", "bob.pdf"], {"ann": 1, "bob": 0}),
    "directories": ([f"ann/{L3}.ipynb", "bob/a.pdf", "cy/"], {"ann": 1, "bob": 0, "cy": 0}),
    "directory and file": (["Ann/a.ipynb", f"ann_{L5}.ipynb", "b.ipynb"], {"Ann": 2, "b": 1}),
    "late directory": (
        [f"ann/{L3}.ipynb", f"late/ann/{L5}.ipynb", f"late/bob/{L3}.ipynb"],
        {"ann": 2, "bob": 1},
    ),
    "assignment directories": (["hw1/ann.ipynb", "hw2/ann.ipynb"], {"ann": 2}),
    "sections": (["section1/ann/a.ipynb", "section2/bob/a.ipynb"], {"ann": 1, "bob": 1}),
    "nbgrader": (
        [f"submitted/ann/ps1/{L3}.ipynb", f"source/ps1/{L3}.ipynb", "nbgrader_config.py"],
        {"ann": 1},
    ),
    "Canvas": (
        ["ann_1_101_draft.ipynb", "ann_LATE_1_201_final.ipynb", "ann_2_102_a.ipynb"],
        {"ann (1)": 2, "ann (2)": 1},
    ),
    "Moodle": (
        ["Ann A_1_assignsubmission_file/x/a.ipynb", "Bob B_2_assignsubmission_file_a.ipynb"],
        {"Ann A (1)": 1, "Bob B (2)": 1},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("wrapper", ["", "CS101 submissions/", "export/2026-10-05/week3/"])
def test_layout_gives_one_row_per_student(read_batch, layout, wrapper):
    paths, expected = LAYOUTS[layout]
    auxiliary = ["README.md", f"{wrapper}README.txt", f"{wrapper}roster.csv", f"{wrapper}hw3.pdf"]
    assert count_notebooks(read_batch([wrapper + path for path in paths] + auxiliary)) == expected


@pytest.mark.parametrize("wrapper", ["cs101", "cs101/ada", "ada/cs101/week3", "a1/b2/c3/d4"])
@pytest.mark.parametrize("pattern", ["{}.ipynb", "{}/work.ipynb", f"{{}}_{L3}.ipynb"])
def test_wrapper_with_arbitrary_name_is_removed(read_batch, wrapper, pattern):
    paths = [f"{wrapper}/{pattern.format(student)}" for student in ("ann", "bob")]
    assert count_notebooks(read_batch([*paths, "anything.pdf"])) == {"ann": 1, "bob": 1}


@pytest.mark.parametrize(
    "paths",
    [
        [f"{L3}.ipynb", f"{L5}.ipynb"],
        [f"{L3}.ipynb", f"{L3}_redone.ipynb"],
        ["attention.ipynb", "positions.ipynb"],
        [f"draft/{L3}.ipynb", f"final/{L3}.ipynb"],
        [f"week3/{L3}.ipynb", f"week4/{L5}.ipynb"],
        [f"notebooks/{L3}.ipynb", f"notebooks/{L5}.ipynb"],
        [f"my-course/exercises/{L3}.ipynb", f"my-course/assignment/{L3}.ipynb"],
    ],
)
@pytest.mark.parametrize("known", [[], ["ann", "bob"]])
def test_only_student_directory_is_not_a_wrapper(read_batch, paths, known):
    assert count_notebooks(read_batch([f"ann/{path}" for path in paths], known)) == {"ann": 2}


@pytest.mark.parametrize(
    ("paths", "known", "message"),
    [
        ([f"{L3}.ipynb", f"{L3} (1).ipynb"], [], "named by lesson only"),
        ([f"{L3}.ipynb"], ["ann", "bob"], "no file name contains one"),
        ([f"cs101/zoe/{L3}.ipynb"], ["ann", "bob"], "cs101/ is either one student's"),
        (["nlp_3_1042_jane.ipynb", "nlp_3_1043_bob.ipynb"], [], "Canvas uploads by nlp"),
        ([f"s1_{L3}.ipynb", f"s1_{L5}_redone.ipynb"], [], "s1_redone and s1 are one student"),
        ([f"nlp_3_10{index}_{L3}.ipynb" for index in range(9)], [], "Canvas uploads by nlp"),
        ([f"late/{L3}.ipynb", f"late/{L5}.ipynb"], ["ann"], "named by lesson only"),
        ([f"my-course/exercises/{L3}.ipynb"], ["ann"], "no file name contains one"),
        (["ann.ipynb", "ann_2.ipynb"], [], "ann_2 and ann are one student"),
        (["ann.ipynb"], ["ann (1)", "ann (2)"], "whether ann is"),
        ([f"nlp_{L3}-{index}.ipynb" for index in range(9)], [], "all 9 files are from nlp"),
        (["a b/a.ipynb", "a_b/a.ipynb"], [], "one student or two"),
        (["section1/ann/a.ipynb", "section2/ann/a.ipynb"], [], "one student or two"),
        (["mon/a/x.ipynb", "mon/b/x.ipynb", "tue/c/x.ipynb", "tue/d/x.ipynb"], [], "mon/ is"),
        (["cs101/a/x.ipynb", "cs101/b/x.ipynb", "c.ipynb"], [], "cs101/ is either"),
        ({"cs101.zip": make_zip(["a_1_101_x.ipynb", "b_2_102_x.ipynb"])}, [], "several students"),
        (["a\x01.ipynb", "a\x02.ipynb"], [], "both display as"),
        (["README.md"], [], "no submissions"),
    ],
)
def test_ambiguous_layout_raises_error_naming_the_cause(read_zip, paths, known, message):
    with pytest.raises(CourseError, match=message):
        read_zip(paths, known)


@pytest.mark.parametrize(
    ("paths", "stored"),
    [
        ([f"cs101/bob/{L5}.ipynb"], "bob"),
        (["cs101/bob.ipynb"], "bob"),
        ([f"bob/transformers/{L5}.ipynb"], "bob"),
        (["bob/one.ipynb", "bob/two.ipynb"], "bob"),
        ([f"BOB_{L5}.ipynb"], "Bob"),
        ([f"bob/{L5}.ipynb"], "Bob"),
        (["bob-1.ipynb"], "bob"),
        (["bob_05.ipynb"], "bob"),
        (["bob_v2.ipynb"], "bob_final"),
        ([f"bob_{L5}.ipynb"], "bob (17)"),
        ([f"bob_{L3}-1.ipynb"], "bob-1"),
        (["bob (1).ipynb"], "bob (1)"),
        (["bob_2_201_one.ipynb", "bob_2_202_two.ipynb"], "bob (2)"),
        (["Self_Attention_b2_attempt_2026-10-05-14-02-11_a.ipynb"], "Bob B (b2)"),
    ],
)
def test_late_batch_uses_stored_name(read_batch, paths, stored):
    assert list(read_batch(paths, ["ann", stored])) == [stored]


def test_wrapper_stored_as_only_student_is_not_evidence(read_batch):
    assert list(read_batch(["cs101/a/x.ipynb", "cs101/b/x.ipynb"], ["cs101"])) == ["a", "b"]


@pytest.mark.parametrize("seed", range(5))
def test_each_file_alone_maps_to_its_student_in_the_whole_batch(read_zip, seed):
    rng = random.Random(seed)
    names = ["ann", "ann_lee", "Zoë", "s1", "s10", "s-1", "s-2", "o'neil", "李明", "1042"]
    patterns = ["{0}_{1}{2}.ipynb", "{1}_{0}.ipynb", "{0}/{1}{2}.ipynb", "late/{0}/{1}.ipynb"]
    owners = {}
    for name in names:
        for lesson in (L3, L5, L7):
            pattern = rng.choice(patterns[:1] + patterns[2:] if "-" in name else patterns)
            owners[pattern.format(name, lesson, rng.choice(["", *SUFFIXES]))] = name
    assert count_notebooks(read_zip(list(owners))) == dict.fromkeys(names, 3)
    for path, name in owners.items():
        assert list(read_zip([path], names)) == list(read_zip([path])) == [name]


def test_source_can_be_one_notebook_or_one_workspace(tmp_path):
    write_files(tmp_path, [f"ann/{L3}.ipynb", f"ann/{L5}.ipynb", f"bob_{L3}-1.ipynb"])
    (tmp_path / "cy.zip").write_bytes(make_zip([f"exercises/{L3}.ipynb", f"solutions/{L3}.ipynb"]))
    assert count_notebooks(read_source(tmp_path / f"bob_{L3}-1.ipynb")) == {"bob": 1}
    assert count_notebooks(read_source(tmp_path / f"ann/{L3}.ipynb", ["ann"])) == {"ann": 1}
    assert count_notebooks(read_source(tmp_path / "ann")) == {"ann": 2}
    assert count_notebooks(read_source(tmp_path / "cy.zip")) == {"cy": 1}


def test_nbgrader_submitted_directory_holds_students(tmp_path):
    paths = [f"ann/first/{L3}.ipynb", f"ann/second/{L3}.ipynb", "ann/first/timestamp.txt"]
    assert count_notebooks(read_source(write_files(tmp_path / "submitted", paths))) == {"ann": 2}


def test_readme_notebook_without_answers_is_not_a_student(read_zip):
    assert list(read_zip({"ann.ipynb": ATTENTION, "README.ipynb": make_notebook()})) == ["ann"]


def test_output_directories_are_not_students(tmp_path):
    write_files(tmp_path, ["ann/a.ipynb", "out/results/a.json", "first/gradebook.json"])
    assert list(group_files_by_student(tmp_path, tmp_path / "out")) == ["ann"]


def test_unicode_normalization_forms_are_one_student(read_batch):
    paths = [f"José_{L3}.ipynb", unicodedata.normalize("NFD", f"José_{L5}.ipynb")]
    assert count_notebooks(read_batch(paths)) == {"José": 2}


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_zip_names_without_utf8_flag_are_decoded(tmp_path, encoding):
    encoded = "José".encode(encoding)
    placeholder = "x" * len(encoded)
    data = make_zip([f"{placeholder}_1_101_a.ipynb"]).replace(placeholder.encode(), encoded)
    (tmp_path / "batch.zip").write_bytes(data)
    assert list(read_source(tmp_path / "batch.zip")) == ["José (1)"]


def test_directory_names_are_decoded_in_ascii_locale(tmp_path):
    write_files(tmp_path, ["Jörg/a.ipynb", "Jürg/a.ipynb"])
    code = (
        "import pathlib, sys; from course_tools.grading.archives import list_directory;"
        "root = pathlib.Path(sys.argv[1]);"
        "print(ascii(sorted(file.parts[0] for file in list_directory(root, root / 'out'))))"
    )
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path], env=environment)
    assert output.decode().strip() == ascii(["Jörg", "Jürg"])


GRADESCOPE_METADATA = """\
submission_9:
  :submitters:
  - {":name": Ann Lee, ":sid": 007, ":email": a@example.org}
  :created_at: 2026-10-05 14:02:11.000000000 Z
...
submission_10:
  :submitters:
  - :name: Ann Lee
    :sid:
    :email: b@example.org
  - :name: No
    :sid: '3'
"""


def test_gradescope_metadata_names_every_submitter(read_batch):
    files = make_files([f"assignment_7_export/submission_{n}/a.ipynb" for n in (9, 10)])
    files["assignment_7_export/submission_metadata.yml"] = GRADESCOPE_METADATA
    students = read_batch(files)
    orders = {name: list(students[name].upload_order.values()) for name in students}
    assert orders == {
        "Ann Lee (007)": [(9,)],
        "Ann Lee (b@example.org)": [(10,)],
        "No (3)": [(10,)],
    }
    assert "submission_9" in read_batch(files, ["submission_9", "submission_10"])


@pytest.mark.parametrize("text", ["", "a: [", "- a", "a: !!python/object/apply:os.getcwd []"])
def test_invalid_gradescope_metadata_raises_error(read_zip, text):
    with pytest.raises(CourseError, match="not valid Gradescope metadata"):
        read_zip({"submission_1/a.ipynb": ATTENTION, "submission_metadata.yml": text})


def test_blackboard_attempts_belong_to_one_student(read_batch):
    first, second = (f"Week_3_a_1_attempt_2026-10-0{day}-09-00-00" for day in (5, 6))
    students = read_batch(
        {
            f"{first}.txt": "Name: Ann Lee (a_1)\r\nAssignment: Week_3\r\n",
            f"{first}_z.ipynb": ATTENTION,
            f"{first}_helpers.py": "version = 1",
            f"{second}_a.ipynb": ATTENTION,
            f"{second}_helpers.py": "version = 2",
            "Week_3_b2_attempt_2026-10-05-09-00-00.txt": "",
        }
    )
    assert count_notebooks(students) == {"Ann Lee (a_1)": 2, "b2": 0}
    ann = students["Ann Lee (a_1)"]
    assert list(ann.upload_order.values()) == [(20261005090000,), (20261006090000,)]
    modules = [notebook.modules for notebook in ann.notebooks.values()]
    assert modules == [{"helpers.py": "version = 1"}, {"helpers.py": "version = 2"}]


def test_canvas_uploads_are_ordered_by_attachment_id(read_batch):
    paths = ["ann_LATE_1_999_final.ipynb", "ann_1_1000_draft.ipynb"]
    (submission,) = read_batch(paths).values()
    assert list(submission.notebooks) == paths
    assert list(submission.upload_order.values()) == [(999,), (1000,)]


def test_other_uploads_are_ordered_by_time_and_then_name(tmp_path):
    paths = ["ann/a.ipynb", "ann/a-2.ipynb", "ann/a-10.ipynb", "ann/a-1.ipynb", "bob/a.ipynb"]
    os.utime(write_files(tmp_path, paths) / "ann/a-1.ipynb", (2e9, 2e9))
    submission = read_source(tmp_path)["ann"]
    assert list(submission.notebooks) == paths[:4] and not submission.upload_order


@pytest.mark.parametrize(
    ("paths", "expected_count"),
    [
        ([f"my-course/{name}/{L3}.ipynb" for name in ("exercises", "notebooks", "solutions")], 1),
        ([f"exercises/{L3}.ipynb", f"solutions/{L5}.ipynb"], 1),
        (["work.ipynb", f"notebooks/{L3}.ipynb", f"solutions/{L5}.ipynb"], 1),
        (["work.ipynb", f"notebooks/{L5}.ipynb"], 2),
        ([f"notebooks/{L3}.ipynb"], 1),
        ([f"solutions/{L3}.ipynb"], 1),
    ],
)
def test_course_notebooks_are_excluded_unless_they_are_the_answers(read_zip, paths, expected_count):
    files = make_files([f"ann/{path}" for path in paths]) | {"bob/work.zip": make_zip(paths)}
    students = read_zip(files)
    for student, prefix in [("ann", "ann/"), ("bob", "bob/work.zip/")]:
        assert set(students[student].notebooks) == {prefix + p for p in paths[:expected_count]}


@pytest.mark.parametrize(
    "pattern",
    [
        "{name}/{file}",
        "{name}_{file}",
        "{name}_{id}_900{id}_{file}",
        "{name}_{id}_assignsubmission_file_{file}",
        "{name}_{id}_assignsubmission_file/{file}",
        "Week 3_{name}_attempt_2026-10-05-14-02-11_{file}",
    ],
)
def test_modules_go_to_their_own_student_only(read_zip, pattern):
    files = {}
    for index, name in enumerate(["ann", "bob", "cy"]):
        files[pattern.format(name=name, id=index, file=f"{L3}.ipynb")] = ATTENTION
        if name != "cy":
            files[pattern.format(name=name, id=index, file="my_layers.py")] = name
    modules = [n.modules for s in read_zip(files).values() for n in s.notebooks.values()]
    assert [each.get("my_layers.py") for each in modules] == ["ann", "bob", None]
    assert not modules[2]


def test_latest_canvas_module_is_used_under_its_original_name(read_zip):
    files = {"a_1_101_x.ipynb": ATTENTION, "a_1_102_m.py": "old", "a_1_103_m-1.py": "new"}
    assert read_zip(files)["a (1)"].notebooks["a_1_101_x.ipynb"].modules == {"m.py": "new"}


def test_modules_are_relative_to_the_notebook(read_zip):
    archive = {"x/a.ipynb": ATTENTION, "x/p/m.py": "\ufeffé", "x/course_utils/m.py": "", "m.py": ""}
    (notebook,) = read_zip({"ann.zip": make_zip(archive)})["ann"].notebooks.values()
    assert notebook.modules == {"p/m.py": "é"}


def test_module_without_student_name_needs_a_single_student(read_zip):
    files = {"ann.ipynb": make_notebook("import layers"), "layers.py": "x = 1"}
    assert read_zip(files)["ann"].notebooks["ann.ipynb"].modules == {"layers.py": "x = 1"}
    with pytest.raises(CourseError, match="which student submitted this module"):
        read_zip(files | {"bob.ipynb": ATTENTION})


def test_modules_that_cannot_be_imported_are_reported(read_zip):
    size = submission_reader.MAX_MODULE_BYTES // 2
    files = {
        "ann/a.ipynb": make_notebook("import used"),
        "ann/used.py": "#" * (size + 1),
        "ann/unused.py": "#" * size,
        "ann/binary.py": b"\xff",
    }
    submission = read_zip(files)["ann"]
    assert list(submission.notebooks["ann/a.ipynb"].modules) == ["used.py"]
    assert "binary.py" in submission.problems[0] and "unused.py" in submission.problems[1]


def test_notebook_limit_keeps_the_latest_uploads(read_zip):
    paths = [f"ann_1_{1000 + index}_work.ipynb" for index in range(102)]
    (submission,) = read_zip(paths, ["ann (1)"]).values()
    assert list(submission.notebooks) == paths[2:]
    assert "latest 100 of 102" in submission.problems[0]


def test_zip_bomb_is_refused(read_zip):
    bomb = make_zip({"a.ipynb": b"0" * 2**27})
    students = read_zip({"a/work.zip": bomb, "b.zip": "no zip", "c/c.ipynb": ATTENTION})
    assert "too large" in students["a"].problems[0] and "corrupt" in students["b"].problems[0]
    assert students["c"].notebooks
    with pytest.raises(CourseError, match="too large"):
        read_zip({"a.ipynb": b"0" * 2**27})


def test_links_to_a_classmate_are_not_followed(tmp_path):
    write_files(tmp_path, ["a/work.ipynb", "a/m.py", "b/own.ipynb"])
    for name in ("work.ipynb", "m.py"):
        (tmp_path / "b" / name).symlink_to(tmp_path / "a" / name)
    (tmp_path / "b/package").symlink_to(tmp_path / "a")
    submission = read_source(tmp_path)["b"]
    assert [notebook.modules for notebook in submission.notebooks.values()] == [{}]
    assert ["link" in problem for problem in submission.problems] == [True, True]


def test_similar_student_names_have_distinct_file_stems():
    names = ["a b", "a_b", "A B", "../a b", "", "?", "é" * 500]
    stems = [make_file_stem(name) for name in names]
    assert len({stem.casefold() for stem in stems}) == len(names)
    assert all("/" not in stem and len(stem.encode()) < 230 for stem in stems)
