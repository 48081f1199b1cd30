"""Selecting two columns of a user's table."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from course_utils.data.columns import read_columns
from course_utils.errors import CourseError
from course_utils.training.data_sets import load_data
from course_utils.training.runs import train

LABELED = [(f"i feel {n} things today", ("joy", "fear", "anger")[n % 3]) for n in range(12)]
PAIRS = [(f"Look, {n} boats.", f"Regarde, {n} bateaux.") for n in range(12)]


def format_rows(template, rows):
    return "".join(template.format(*row, index=index) + "\n" for index, row in enumerate(rows))


def read_pairs(tmp_path, content, columns):
    path = tmp_path / "table.txt"
    path.write_text(content, encoding="utf-8")
    return list(read_columns(path, columns).values())


@pytest.mark.parametrize(
    ("header", "template", "columns"),
    [
        ("sentence,emotion\n", "{},{}", ("sentence", "emotion")),
        ("sentence,emotion\n", "{},{}", ("1", "2")),
        ("Tweet text (raw),Emotion?\n", "{},{}", (1, 2)),
        ("Survey, May 2024\n\nsentence;emotion\n", "{};{}", (1, 2)),
        (",Emotion,Text\n", "{index},{1},{0}", (" TEXT", "emotion")),
        ("id,sentiment,content\n", "{index},{1},{0}", ("content", 2)),
        ('"text","label"\n', '"{index}","{0}","{1}"', (2, 3)),
        ("", "{};{}", ("1", "2")),
        ("", "{index}\t{0}\t{1}\t0.5", (2, 3)),
        ("", "{1}|{0}", (2, 1)),
    ],
)
def test_columns_are_selected_by_name_or_number(tmp_path, header, template, columns):
    content = header + format_rows(template, LABELED)
    assert read_pairs(tmp_path, content, columns) == LABELED


@pytest.mark.parametrize(
    ("header", "template", "columns"),
    [
        ("source\ttarget\n", "{}\t{}\tCredit: example.org, #{index}", ("source", "target")),
        ("source\ttarget\n", "{}\t{}\tCredit", (1, 2)),
        ("", "{}\t{}\tCredit", (1, 2)),
        ("source,target\n", '"{}","{}",Credit', ("source", "target")),
        ("source;target;\n", "{};{};Credit", ("source", "target")),
        ("English sentence\tFrench sentence\n", "{}\t{}", (1, 2)),
    ],
)
def test_unnamed_extra_column_is_ignored(tmp_path, header, template, columns):
    assert read_pairs(tmp_path, header + format_rows(template, PAIRS), columns) == PAIRS


def test_first_row_with_a_capitalized_label_is_data(tmp_path):
    rows = [("so glad to hear it", "JOY"), *LABELED]
    assert read_pairs(tmp_path, format_rows("{},{}", rows), (1, 2)) == rows


def test_first_row_of_a_headerless_word_list_is_data(tmp_path, capsys):
    words = [("cat", "chat"), ("dog", "chien"), ("bird", "oiseau"), ("cow", "vache")]
    assert read_pairs(tmp_path, format_rows("{},{}", words), (1, 2)) == words
    assert capsys.readouterr().out == ""
    assert read_pairs(tmp_path, "en,fr\n" + format_rows('"{}","{}"', PAIRS), (1, 2)) == PAIRS
    assert "line 1 (en, fr) is read as a header" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ("sentence,emotion\na,b", ("text", "label"), "1 'sentence', 2 'emotion'.*--columns"),
        ("so glad;joy\nso sad;grief", ("text", "label"), "1 'so glad', 2 'joy'.*--columns"),
        ("a,b\nc,d", (1, 3), "no column 3.*1 'a', 2 'b'"),
        ("one column\nonly", (1, 2), "No comma, semicolon"),
        ("a,b\nc,d", ("a", 1), "both .* are column 1"),
        ("text,label\n" + "Oh, good,joy\n" * 12, ("text", "label"), "line 2: more cells"),
        ("a\tb\n" + "c\td\n" * 5 + "c\te\tf\n", ("a", "b"), "line 7: more cells"),
        ("a b,joy\n" * 5 + "Oh, good,joy\n", (1, 2), "line 6: more cells"),
        ("a b,joy\nc d,joy\ne f,\n", (1, 2), "line 3: column 2 is empty"),
        ("text\tlabel\n1\ta\tjoy\n2\tb\tjoy", ("text", "label"), "names may be shifted"),
        *[
            ("a,b\nc,d", columns, "two different names or numbers from 1")
            for columns in ["ab", ("a",), ("a", "b", "c"), (0, 1), ("-1", 2), (1, "1"), ("a", "")]
        ],
    ],
)
def test_read_columns_reports_the_cause_of_an_invalid_selection(
    tmp_path, content, columns, message
):
    with pytest.raises(CourseError, match=message):
        read_pairs(tmp_path, content, columns)


@given(
    st.lists(st.text('ab"é,;| ', min_size=1).map(str.strip).filter(bool), min_size=12, max_size=20),
    st.sampled_from(",;\t"),
    st.booleans(),
)
def test_selection_by_number_returns_every_row(tmp_path_factory, texts, separator, has_header):
    rows = [(f"{text} {n}", ("joy", "fear")[n % 2]) for n, text in enumerate(texts)]
    rows.append(("no punctuation", "joy"))
    content = io.StringIO()
    csv.writer(content, delimiter=separator).writerows([("tweet", "mood")] * has_header + rows)
    assert read_pairs(tmp_path_factory.mktemp("table"), content.getvalue(), (1, 2)) == rows


def test_train_uses_columns_and_rejects_them_without_a_table(tmp_path, data_files):
    path = tmp_path / "moods.txt"
    path.write_text(format_rows("{1};{0}", LABELED))
    metrics = train("emotions", tmp_path / "run", path, columns=("2", "1"), steps=1, device="cpu")
    assert metrics["data"] == "moods.txt"
    data = load_data("emotions", path, (2, 1))
    assert sorted(data.train + data.validation + data.test) == sorted(LABELED)
    for project, source in [("emotions", None), ("emotions", data), ("shakespeare", path)]:
        with pytest.raises(CourseError, match="columns"):
            train(project, tmp_path / "other", source, columns=(1, 2), steps=1)
