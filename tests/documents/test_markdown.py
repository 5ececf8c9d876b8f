import lxml.html
import pytest
import yaml
from markdown_it import MarkdownIt

import keras_transformer as kt
from tests.documents.engines import Run, backwards, chances, random_text, same_words, shout
from tests.documents.test_html import marked
from tests.helpers import backend_free

pytestmark = backend_free
PAGE = """---
title: «a guide»
slug: a-guide
description: "«about: dogs»"
---
#  «the dog»  {#dog} ##

«setext»
---

1. «run» `ls  -l` «and see» [«the page»](http://a.b/c_d "keep") «or» <http://a.b>.
   * [ ] **«bold»** «and» _«thin»_ ~~«old»~~[^n]

         indented code

> [!NOTE]
> «first»\\
> «second» [«ref»«]|][ref]» «and» ![«a cat»](a.png)

```python
# keep this
```

| «name» | `a\\|b` «left» |
|:--|--:|
| «dog» | 12 |

<div align="center"><img alt="«logo»"> «in html»</div>

<div translate="no">

keep this

</div>

«press» <kbd>Ctrl</kbd> «for» $a+b$ «in» snake_case«|» {{ a_b }}

!!! note "«a title»"

    «boxed»

:::tip
«a tip»
:::

[ref]: http://a.b/ref
[^n]: «a note»
""".replace("snake_case«|»", "«snake_case»")


def test_prose_is_translated_and_all_else_keeps_its_bytes():
    given, expected = marked(PAGE)
    for saved in (lambda x: x.encode(), lambda x: x.replace("\n", "\r\n").encode("utf-8-sig")):
        assert Run("a.md", saved(given)).output.decode() == saved(expected).decode()
        assert Run("a.md", saved(given), str).output == saved(given)


def test_a_wrapped_paragraph_is_one_text():
    run = Run("a.md", "> - the *dog\n>   sees* a\nhouse\n> - it waits\n")
    assert run.read == ["the dog sees a house", "it waits"]
    assert run.text == "> - THE *DOG SEES* A HOUSE\n> - IT WAITS\n"


@pytest.mark.parametrize(
    "text", ["1. Mai", "- a", "# a", "a *b* <i> &lt; [c](d)", "a | b", "a #", "`a`"]
)
def test_a_translation_that_looks_like_markup_stays_text(text):
    run = Run("a.md", "---\ntitle: a\n---\na\n\n# a\n\n| a |\n|---|\n", lambda _: text)
    _, front_matter, body = run.text.split("---\n", 2)
    page = lxml.html.fromstring(MarkdownIt("gfm-like", {"linkify": False}).render(body))
    assert [x.text for x in page.iter("p", "h1", "th")] == [text] * 3
    assert yaml.safe_load(front_matter) == {"title": text}


def test_an_ending_stays_with_its_code_and_an_underscore_with_its_word():
    run = Run("a.md", "the `dog`s and the _tree")
    assert run.read == ["the X and the _tree"] and run.text == "THE `dog`s AND THE _TREE"


def random_page(chance):
    def text():
        pieces = []
        for _ in range(chance.randint(1, 4)):
            form = chance.choice(
                ["{}", "{}", "*{}*", "**{}**", "[{}](u)", "`{}`", "![{}](i)", "<u>{}</u>"]
            )
            pieces.append(form.format(random_text(chance, most_words=3)).replace("$", ""))
        return " ".join(pieces)

    forms = [
        "{}\n{}",
        "## {}\n{}",
        "- {}\n  {}",
        "> {}  \n> {}",
        "| {} |\n|---|\n| {} |",
        "1. a\n\n\t{}\n\t{}",
    ]
    return "\n\n".join(chance.choice(forms).format(text(), text()) for _ in range(4))


def structure_and_text(page):
    blocks = MarkdownIt("gfm-like", {"linkify": False}).parse(page)
    structure, texts = [], []
    for block in blocks:
        inline = [x for x in block.children or () if x.type not in ("text", "softbreak")]
        markup = [
            (x.tag or x.content, x.attrs.get("href", ""), x.content * (x.tag == "code"))
            for x in inline
        ]
        structure.append((block.type, sorted(markup)))
        texts += [x.content for x in block.children or () if x.type == "text"]
    return structure, "".join(texts)


@pytest.mark.parametrize("script", [shout, backwards])
def test_random_pages_keep_their_structure_and_their_text(script):
    as_html = 0
    for chance in chances(60):
        given = random_page(chance)
        run = Run("a.md", given, script)
        assert "source was kept" not in "".join(run.warnings)
        (before, source), (after, text) = map(structure_and_text, (given, run.text))
        assert script is backwards or same_words(source, text), (given, run.text)
        if "<em>" in run.text or "<strong>" in run.text:
            as_html += 1
            before, after = ([kind for kind, _ in each] for each in (before, after))
        assert before == after, (given, run.text)
    assert as_html < 30


def test_faulty_front_matter_is_refused():
    with pytest.raises(kt.InputError, match="line 3: the front matter is not valid YAML"):
        Run("a.md", "---\na: b\nc: d: e\n---\n")


@pytest.mark.parametrize(
    "form",
    [
        "- [ ] \n  «a dog»\n\n\xa0\n«a cat»",
        "«text»\n$$\na b\n$$\n«more» \\(a + b\\) [[Wiki Page]] «and» [@smith04]",
        "{% highlight ruby %}\nputs a\n\n# b\n\nputs c\n{% endhighlight %}\n«a dog»",
        '{{< figure\n  title="dog" >}}\n\n::: mod.Class\n    options: a\n\nimport A from "a";',
        '{{< ref "a" >}} «is a dog»',
        "<div>\n<script>\na\n\nvar b = c\n</script>\n</div>\n\n«a dog»",
        '«see» [«this»](u){:target="_blank"} «and» {ref}`a` «too»',
        '<div class="notranslate">\n\na </div>\n\n«a dog»',
        '«a» <span lang="«en|de»">«dog»</span>',
        "«term»\n: «a definition»\n\n> [!tip] «Title»\n> «a dog»",
    ],
)
def test_the_markup_of_site_generators_stays(form):
    given, expected = marked(form)
    assert Run("a.md", given).text == expected


def test_a_page_that_the_parser_would_cut_short_is_refused():
    assert Run("a.md", "> " * 60 + "a dog").read == ["a dog"]
    with pytest.raises(kt.InputError, match="line 3: nested more than 64 deep"):
        Run("a.md", "a\n\n" + "> " * 99 + "a dog")


def test_markdown_within_a_component_keeps_its_code_and_its_targets():
    given, expected = marked("<Hint>\n  «type» `a b` «or see» [«this»](/new)\n</Hint>\n")
    assert Run("a.md", given).text == expected
