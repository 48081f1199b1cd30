"""The static site: its content, the omission of answers, and browsing it over file://."""

import contextlib
import io
import json
import re
import shutil
from functools import cache
from urllib.parse import unquote, urlsplit

import lxml.html
import pytest

from course_tools import paths
from course_tools.site import builder as site_module
from course_tools.site.builder import MANIFEST, build_site, list_files, publish_site
from course_tools.site.pages import write_page
from course_tools.site.sphinx_app import convert_to_mathml, run_sphinx
from course_utils.checks.registry import LESSONS
from course_utils.errors import CourseError

pytestmark = pytest.mark.filterwarnings("ignore:.myst_parser.*is deprecated")

ROOT = paths.get_materials_directory()
ATTENTION = "03_self_attention"


def read_cells(directory, lesson):
    return json.loads((ROOT / directory / f"{lesson}.ipynb").read_text(encoding="utf-8"))["cells"]


@cache
def parse_html(path):
    return lxml.html.parse(path, lxml.html.HTMLParser(encoding="utf-8", huge_tree=True)).getroot()


def remove_whitespace(text):
    return "".join(text.split())


def read_page_text(path):
    return remove_whitespace(lxml.html.fromstring(path.read_bytes()).text_content())


def iterate_answers(lesson):
    """The solutions' answers and explanations, and the lesson's collapsed source listings."""
    for cell in read_cells("solutions", lesson) + read_cells("notebooks", lesson):
        kind, text = cell["metadata"].get("sync", "").partition(" ")[0], "".join(cell["source"])
        if kind == "answer":
            yield remove_whitespace(text)
        elif kind == "source" and "<details>" in text:
            yield remove_whitespace(text.split("```")[1].removeprefix("python"))


@pytest.fixture(scope="module")
def site_with_answers(tmp_path_factory):
    """One lesson's site, built from materials at the path where a wheel installs them."""
    home = tmp_path_factory.mktemp("site-packages")
    installed = home / "transformer_course_materials"
    for directory in paths.NOTEBOOK_DIRECTORIES:
        (installed / directory).mkdir(parents=True)
        shutil.copy(ROOT / directory / f"{ATTENTION}.ipynb", installed / directory)
    (installed / "docs").mkdir()
    (installed / "README.md").write_text("# Installed\n\nSee the [licence](LICENSE).")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(paths, "INSTALLATION_ROOT", home)
        return build_site(tmp_path_factory.mktemp("with answers"), include_answers=True).parent


@pytest.fixture(scope="module")
def build_result(site_with_answers, tmp_path_factory):
    """The whole course, built over a site that had answers and that its owner has added to."""
    output_directory = shutil.copytree(
        site_with_answers, tmp_path_factory.mktemp("course") / "my sité"
    )
    (output_directory / "CNAME").write_text("mine")
    with contextlib.redirect_stderr(io.StringIO()) as warnings:
        assert build_site(output_directory) == output_directory / "index.html"
    return output_directory, warnings.getvalue()


@pytest.fixture
def site(build_result):
    return build_result[0]


def test_site_builds_without_warnings(build_result):
    assert build_result[1] == ""


def test_links_resolve_and_no_resource_is_external(site):
    for path in site.rglob("*.html"):
        for element, _, link, _ in parse_html(path).iterlinks():
            url = urlsplit(link)
            if url.scheme or url.netloc:
                assert element.tag == "a" or url.scheme == "data", (path, link)
                continue
            target = (path.parent / unquote(url.path)).resolve() if url.path else path
            assert target.is_file(), (path, link)
            if url.fragment and "internal" in element.classes:
                assert parse_html(target).xpath("//*[@id=$id]", id=url.fragment), (path, link)


def test_sidebar_lists_every_page_under_its_part(site):
    sidebar = parse_html(site / "index.html").find_class("sidebar-tree")[0]
    parts = {p.text_content(): p.getnext().xpath(".//a/@href") for p in sidebar.findall("p")}
    docs = parts.pop("Docs")
    assert sorted(docs) == sorted(f"docs/{path.stem}.html" for path in ROOT.glob("docs/*.md"))
    assert sum(parts.values(), []) == [
        f"{directory}/{lesson}.html"
        for lesson in LESSONS
        for directory in ("notebooks", "exercises")
    ]
    assert parts["Part II: real models"][0] == "notebooks/10_gpt2.html"


@pytest.mark.parametrize("lesson", LESSONS)
def test_lesson_page_contains_figures_outputs_labs_and_formulas(site, lesson):
    article = parse_html(site / "notebooks" / f"{lesson}.html").find(".//article")
    outputs = [
        output for cell in read_cells("notebooks", lesson) for output in cell.get("outputs", [])
    ]
    alts = [o["metadata"]["image/png"]["alt"] for o in outputs if "image/png" in o.get("data", {})]
    assert [
        remove_whitespace(image.get("alt")) for image in article.xpath(".//img[@class='figure']")
    ] == [remove_whitespace(alt) for alt in alts]
    text = remove_whitespace(article.text_content())
    assert all(remove_whitespace("".join(output.get("text", ""))) in text for output in outputs)
    plain = ["".join(output.get("data", {}).get("text/plain", "")) for output in outputs]
    lab_count = sum(line.endswith("run this cell)") for line in plain)
    assert text.count(remove_whitespace("is live in JupyterLab")) == lab_count
    prose = "".join(article.xpath(".//text()[not(ancestor::pre or ancestor::code)]"))
    assert not re.search(r"\$\$|\\(frac|text|sqrt)", prose)


def test_answers_option_includes_solutions(site_with_answers):
    pages = "".join(map(read_page_text, site_with_answers.glob(f"*/{ATTENTION}.html")))
    assert all(answer in pages for answer in iterate_answers(ATTENTION))
    lesson = parse_html(site_with_answers / "notebooks" / f"{ATTENTION}.html").find(".//article")
    assert f"../solutions/{ATTENTION}.html" in lesson.xpath(".//a/@href")
    assert remove_whitespace("Solutions 03") in pages
    assert "def attention(" in lesson.text_content()


def test_rebuild_without_answers_deletes_previous_answers(site):
    assert not (site / "solutions").exists()
    assert [name for name in list_files(site) if "solutions" in name] == []
    assert not {".ipynb", ".md", ".txt", ".py", ".doctree", ".pickle"} & {
        path.suffix for path in site.rglob("*") if "_static" not in path.parts
    }
    site_text = "".join(map(read_page_text, site.rglob("*.html")))
    for lesson in LESSONS:
        assert [answer for answer in iterate_answers(lesson) if answer in site_text] == []
    assert (site / "CNAME").read_text() == "mine"


def test_search_excerpts_contain_no_answer(site):
    script = (site / "_static" / "search_excerpts.js").read_text(encoding="utf-8")
    page_texts, _ = json.JSONDecoder().raw_decode(script, script.index("{"))
    text = remove_whitespace(lxml.html.fromstring("".join(page_texts.values())).text_content())
    assert remove_whitespace("03 · Self-attention") in text
    assert [
        answer for lesson in LESSONS for answer in iterate_answers(lesson) if answer in text
    ] == []


@pytest.mark.parametrize("lesson", LESSONS)
def test_no_lesson_refers_to_source_that_the_site_omits(site, lesson):
    article = parse_html(site / "notebooks" / f"{lesson}.html").find(".//article")
    assert not re.search(r"\bfolded\b", " ".join(article.xpath(".//p//text()")))


def test_search_index_excludes_terms_from_answers(site, site_with_answers):
    def read_search_index(directory):
        index = json.loads((directory / "searchindex.js").read_text()[len("Search.setIndex(") : -1])
        lesson = index["docnames"].index(f"notebooks/{ATTENTION}")
        pages = {
            word: [indices] if isinstance(indices, int) else indices
            for word, indices in index["terms"].items()
        }
        return index["docnames"], {word for word in pages if lesson in pages[word]}

    (names, words), (_, words_with_answers) = (
        read_search_index(site),
        read_search_index(site_with_answers),
    )
    assert "n_queri" in words_with_answers - words  # from the listing of `attention`
    assert not any(name.startswith("solutions/") for name in names)


def test_build_site_rejects_nonempty_directory_without_manifest(tmp_path, monkeypatch):
    monkeypatch.setattr(site_module, "write_sources", None)  # Validation precedes the build.
    (tmp_path / "index.html").write_text("mine")
    for output_directory in (tmp_path, tmp_path / "index.html"):
        with pytest.raises(CourseError, match="not a site that this command made"):
            build_site(output_directory)
    assert list_files(tmp_path) == {"index.html"}
    assert (tmp_path / "index.html").read_text() == "mine"


def test_publish_site_modifies_only_files_in_manifest(tmp_path):
    build_directory, output_directory = tmp_path / "built", tmp_path / "out"
    build_directory.mkdir()
    (build_directory / "index.html").write_text("generated")
    publish_site(build_directory, output_directory)
    for path in (
        build_directory / "new.html",
        output_directory / "new.html",
        tmp_path / "outside.txt",
    ):
        path.write_text(path.parent.name)
    with pytest.raises(CourseError, match="new.html was not made by this command"):
        publish_site(build_directory, output_directory)
    assert (output_directory / "new.html").read_text() == "out"
    (output_directory / MANIFEST).write_text("../outside.txt")
    with pytest.raises(CourseError, match="outside.txt was not made by this command"):
        publish_site(build_directory, output_directory)
    assert (tmp_path / "outside.txt").exists()


def test_special_characters_are_escaped_and_errors_are_reported(tmp_path):
    special_text = '``` </script> <b>"é"</b> $x$: #1 {x} [a](b.ipynb)'
    stream_output = {"output_type": "stream", "text": [special_text]}
    image_output = next(
        output
        for cell in read_cells("notebooks", ATTENTION)
        for output in cell.get("outputs", [])
        if "image/png" in output.get("data", {})
    )
    image_output["metadata"]["image/png"]["alt"] = special_text
    page = [
        {"cell_type": "markdown", "metadata": {}, "source": "# T\n[a](no.md) $\\nosuch$"},
        {
            "cell_type": "code",
            "source": f"# {special_text}",
            "outputs": [stream_output, image_output],
        },
    ]
    (tmp_path / "n.ipynb").write_text(json.dumps({"cells": page}))
    source = tmp_path / "source"
    markdown = write_page(tmp_path / "n.ipynb", source / "index", include_answers=False)
    (source / "index.md").write_text(markdown, encoding="utf-8")
    warnings = run_sphinx(source, tmp_path / "out", tmp_path / "cache")
    article = parse_html(tmp_path / "out" / "index.html").find(".//article")
    assert article.text_content().count(special_text) == 2
    assert article.find(".//img").get("alt") == special_text
    assert r"invalid formula: \nosuch" in warnings and "not found: 'no.md'" in warnings


def test_mathml_spaces_functions_and_drops_row_gaps():
    assert "4pt" not in convert_to_mathml(r"\begin{cases} a & b \\[4pt] c & d \end{cases}", "block")
    assert 'rspace="0.17em">cos<' in convert_to_mathml(r"a \cos b", "inline")
    assert 'rspace="0">cos<' in convert_to_mathml(r"\cos(b)", "inline")


def test_search_from_files_shows_excerpts_around_the_query(site_with_answers, page):
    page.goto((site_with_answers / "search.html").as_uri() + "?q=every")  # Its stem is "everi".
    result = page.locator("#search-results li", has_text="03 · Self-attention").first
    assert "every" in result.locator(".context").inner_text().lower()


def test_search_formulas_and_quiz_work_without_console_errors(site, page):
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.goto((site / "index.html").as_uri())
    page.get_by_placeholder("Search").fill("softmax queries")
    page.keyboard.press("Enter")
    page.locator("#search-results").get_by_role("link", name="03 · Self-attention").first.click()
    page.wait_for_url(f"**/{ATTENTION}.html*")

    top, bottom = page.locator("mfrac").first.evaluate(
        "fraction => [...fraction.children].map(part => part.getBoundingClientRect().toJSON())"
    )
    assert top["bottom"] <= bottom["top"]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")

    right = page.locator(".choice:has(.right)").first
    assert not right.locator("blockquote").is_visible()
    right.locator("summary").press("Enter")
    assert right.locator("blockquote").inner_text().startswith("Right.")

    page.locator("article").get_by_role("link", name="exercises", exact=True).last.click()
    page.wait_for_url(f"**/exercises/{ATTENTION}.html")
    assert errors == []


def test_bertviz_renders_without_horizontal_overflow_on_narrow_viewport(site, page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((site / "notebooks" / "14_attention_heads.html").as_uri())
    view = page.frame_locator('iframe[title="BertViz head view"] >> nth=0')
    view.locator("svg line").first.wait_for(state="attached")
    assert view.locator("svg text", has_text="animal").count() == 2
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_only_printed_output_overflows_a_narrow_viewport(site, site_with_answers, page):
    page.set_viewport_size({"width": 360, "height": 800})
    find_overflow = """[...document.querySelectorAll("html, article :is(div, pre)")]
        .filter(element => element.scrollWidth > element.clientWidth + 1)
        .filter(element => !element.closest(".printed"))
        .map(element => element.outerHTML.slice(0, 200))"""
    for path in [*site.rglob("*.html"), *site_with_answers.glob("solutions/*.html")]:
        page.goto(path.as_uri())
        assert page.evaluate(find_overflow) == [], path
