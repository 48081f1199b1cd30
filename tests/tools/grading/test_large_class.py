"""A generated class of 200, in three Canvas batches, with manual scores typed between them."""

import itertools
import json
import random
import unicodedata

STUDENT_COUNT = 200
HARMLESS_CELLS = [
    "%pip install torch",
    "1 / 0",
    "while True: pass",
    "not Python!",
    "display(torch.ones(2))",
    "import missing_module, torch",
    "%%time\nx = torch.ones(3)",
]


def test_totals_equal_the_generated_scores(gradebook, make_notebook):
    rng, attachment_ids = random.Random(0), itertools.count(1000)
    names = {i: rng.choice(["student", "étudiant", "学生"]) for i in range(1, STUDENT_COUNT + 1)}
    expected = {i: {"attention": 0, "causal_mask": 0, "written": 0} for i in names}
    answers, scored = {}, set()

    def submit(files, user_id, exercise, is_late=False):
        is_correct = rng.random() < 0.7
        expected[user_id][exercise] = is_correct * (4 if exercise == "attention" else 2)
        cells = {exercise: is_correct}
        if exercise == "attention":
            if user_id not in answers or rng.random() < 0.5:
                answers[user_id] = rf"$\frac{{q}}{{k}}$, version {next(attachment_ids)}"
                scored.discard(user_id)
            cells["why_three_vectors"] = answers[user_id]
        extra_cells = rng.sample(HARMLESS_CELLS, rng.randrange(3))
        notebook = make_notebook(*extra_cells, keep_metadata=rng.random() < 0.8, **cells)
        name = unicodedata.normalize(rng.choice(["NFC", "NFD"]), names[user_id])
        prefix = f"{name}{'_LATE' * is_late}_{user_id}_"
        if rng.random() < 0.05:  # an untouched draft, uploaded first
            draft = make_notebook(**dict.fromkeys(cells))
            files[f"{prefix}{next(attachment_ids)}_draft.ipynb"] = draft
        stem = rng.choice(["Untitled", "homework (1)", "03_self_attention-1"])
        files[f"{prefix}{next(attachment_ids)}_{stem}.ipynb"] = notebook
        if rng.random() < 0.05:
            files[f"{prefix}{next(attachment_ids)}_corrupt.ipynb"] = json.dumps(notebook)[:99]

    def type_scores(fraction):
        cells = {}
        for user_id in sorted(answers.keys() - scored):
            if rng.random() < fraction:
                scored.add(user_id)
                expected[user_id]["written"] = mark = rng.choice([0, 1, 1.5, 2, 3])
                cells[f"{names[user_id]} ({user_id})"] = {"mark": str(mark)}
        gradebook.type_manual_scores(cells)

    batches = [{}, {}, {}]
    for user_id in range(1, 161):
        submit(batches[0], user_id, "attention")
        if user_id % 5:
            submit(batches[0], user_id, "causal_mask")
    assert gradebook.grade(batches[0]) == 0
    stale_file = (gradebook.path / "written_marks.csv").read_bytes()
    type_scores(0.5)

    for user_id in [*range(5, 161, 10), *range(161, 201)]:
        submit(batches[1], user_id, "causal_mask", is_late=True)
    for user_id in rng.sample(range(1, 201), 30):
        submit(batches[1], user_id, "attention", is_late=True)
    assert gradebook.grade(batches[1]) == 0
    type_scores(0.5)
    override = {"student": f"{names[7]} (7)", "exercise": "causal_mask", "score": "0.5"}
    gradebook.write_rows("overrides.csv", [override])

    for user_id in rng.sample(range(1, 201), 30):
        submit(batches[2], user_id, rng.choice(["attention", "causal_mask"]), is_late=True)
    assert gradebook.grade(batches[2]) == 0
    (gradebook.path / "written_marks.csv").write_bytes(stale_file)
    assert gradebook.regrade(batch_index=0) == 0
    type_scores(1)
    assert gradebook.regrade(batch_index=1) == 0

    expected[7]["causal_mask"] = 0.5
    totals = {f"{names[i]} ({i})": f"{sum(scores.values()):g}" for i, scores in expected.items()}
    assert gradebook.read_column("total") == totals
    assert set(gradebook.read_column("possible").values()) == {"9"}
    assert "status" not in gradebook.read_rows("grades.csv")[0]
