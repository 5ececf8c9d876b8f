"""What a site's programs read stays, what its readers see is translated, and its links work."""

import itertools

import pytest

import keras_transformer as kt
from keras_transformer.formats.document import Direction
from keras_transformer.formats.html.document import HtmlPage
from keras_transformer.formats.markdown.document import MarkdownPage
from keras_transformer.formats.subtitles.document import Subtitles
from keras_transformer.text.segment import Translation
from tests.documents.engines import Run, backwards
from tests.documents.test_html import marked
from tests.documents.test_subtitles import VTT, srt
from tests.helpers import backend_free

pytestmark = backend_free
MARKDOWN = r"""+++
title = "«a dog»"  # a note
slug = '''
title = "keep"'''
[menu]
title = "keep"
+++

import {
  Banner,
} from "@site/parts";

export const Note = ({text}) => {

  return <b>keep {text}</b>;
};

«import the dog from the house»

{/* keep this */}

<Tabs values={[{title: 'keep', f: () => a > b}]}>
  <TabItem label="«a dog»">
    - «one»
    - «two»
    ```js
    keep this
    ```
  </TabItem>
</Tabs>

{{< mermaid >}}
graph TD

a --> b
{{< / mermaid >}}
{% codeblock %}
keep this
{% endcodeblock %}
{{< tab lang="python" >}}
keep this
{{< /tab >}}
{{< note >}}
«a dog» {{< katex >}}keep{{< /katex >}}
{{< /note >}}

\begin{tikzpicture}
keep this

\end{tikzpicture}
\[
keep this
\]

:::warning «a dog»
:::note[«a cat»]{.big}
::: {.callout title="«a bird»"}
/// tip | «a fish»
    open: true

> [!faq]- «a horse»

=== "«a tab»"


    !!! note "«a box»"
        «press» ++ctrl+alt+del++ :+1::material-close:{ .lg .middle }
        { .annotate }

`term`

:   «a dog»

    **«more»**{ .big } «and» [«this»][far.away] «or» [«that»]({{< ref "a b" >}})

*[UN]: «united nations»
*[EU]: «european union»
"""
MDX = """import a, {b} from 'c'

«a dog» {items.map((x) => <b key={x}>keep</b>)} «and» <Link to={a > b}>«a cat»</Link> &lt;3

<details>
      <summary>«a title»</summary>
      <div style={{color: 'red'}}>«a dog»</div>

          «indented»

</details>

<CodeBlock>
keep this
</CodeBlock>
"""
HTML = """<!-- a note --><ul><li><a><i class="material-icons">mail</i>«letters»</a></li>
<li><mat-icon>home</mat-icon> <span class="a material-symbols-outlined">close</span></li></ul>
<select><option«| value="a &quot;b&quot;"»>«a "b"»</option><option value=1>«two»<option>3</select>
<input type=submit name=step value="save"><input type=submit value="«send»">
<div aria-valuetext="«half»" aria-roledescription="«slide»" aria-controls="keep"></div>
<p>{{#if a}}«open»{{^}}«closed»{{/if}}{{ if .B }}«late»{{ end }}</p>
<div lang="de"><p>ein Hund</p><p title="bleibt">eine Katze</p></div>
<p>{% highlight sh %}keep this{% endhighlight %}</p><pre>keep</pre>
"""
PAGES = {"a.md": MARKDOWN, "a.mdx": MDX, "a.html": HTML, "a.vtt": VTT}


def page_of(name, text):
    kind = {"html": HtmlPage, "vtt": Subtitles}.get(name.rpartition(".")[2], MarkdownPage)
    return kind(text.encode(), name)


@pytest.mark.parametrize("name", ["a.md", "a.mdx", "a.html"])
def test_code_stays_and_prose_is_translated(name):
    given, expected = marked(PAGES[name])
    run = Run(name, given)
    assert run.text.split("\n") == expected.split("\n") and not run.warnings


@pytest.mark.parametrize("name", PAGES)
def test_a_page_and_its_translation_have_the_same_units(name):
    given = marked(PAGES[name])[0].replace("\n", "\r\n")
    source = page_of(name, given).read_units(Direction("en", "de"))
    target = page_of(name, Run(name, given, backwards).text).read_units(Direction("de", "de"))
    assert [unit.kind for unit in source] == [unit.kind for unit in target]
    assert all(x.outer[0] <= x.start <= x.stop <= x.outer[1] for x in source)
    assert all(x.stop <= y.start for x, y in itertools.pairwise(source))


def test_a_unit_of_markdown_has_no_markers_and_survives_rewrapping():
    page = page_of("a.md", "# a\n\n> - b\n>   c\n\n<!-- d -->\n\n[e]: f\n\n```\ng\n```\n\nh\n")
    units = page.read_units(Direction("en", "de"))
    kinds = ["heading", "paragraph", "comment", "line", "code", "paragraph"]
    assert [unit.kind for unit in units] == kinds
    assert (page.content(units[1]), units[1].source) == ("b\n>   c", "b c")
    assert page.source.text[slice(*units[1].outer)] == "> - b\n>   c"
    assert units[-1].finish(page.content(units[1])) == "b\nc"


def test_a_table_with_fixed_widths_stays_with_a_warning():
    for table in ("+-----+\n| dog |\n+=====+\n| cat |\n+-----+\n", "dog  cat\n---  ---\na    b\n"):
        run = Run("a.md", f"a dog\n\n{table}")
        assert run.text == f"A DOG\n\n{table}" and "line 3: this table stays" in run.warnings[0]


def test_a_block_of_html_gets_no_blank_line():
    given = '<p align="center">\n    <em>\n        a small tool.\n    </em>\n</p>\n'
    assert Run("a.md", given).text == given.replace("a small tool", "A SMALL TOOL")


FENCED_MDX = """```mdx-code-block
import Shelf from './shelf'
```

````mdx-code-block
<Shelf>
    <Item value="keep" label="«a dog»">

«a cat»

```sh
keep this
```
````

- «a bird»

  ```mdx-code-block
  «a fish»
  ```

```mdx-code-block
{isOpen && <b>
keep this
```

```mdx-code-block
</b>}</Item></Shelf>
```
"""


@pytest.mark.parametrize("name", ["a.md", "a.mdx"])
def test_a_fenced_block_of_mdx_is_part_of_the_page(name):
    given, expected = marked(FENCED_MDX)
    assert Run(name, given).text == expected


@pytest.mark.parametrize("above", ["<div markdown>\n\n«a cat»\n\n</div>", "«a cat»"])
def test_a_definition_needs_no_blank_line_above_it(above):
    definitions = '  [dog]: https://a.example/dog\n  [big cat]: cats.md "keep"\n'
    given, expected = marked(f"[«dog»«|][dog»]\n\n{above}\n{definitions}")
    assert Run("a.md", given).text == expected


@pytest.mark.parametrize("gap", [" ", "\n"])
def test_the_name_of_a_definition_may_follow_a_space(gap):
    given = f"see [a dog]{gap}[the dogs] and [a] [b c]\n\n[the dogs]: dogs.md\n"
    assert Run("a.md", given).text.startswith(f"SEE [A DOG]{gap}[the dogs] AND [A] [B C]\n")


@pytest.mark.parametrize("sign", ["import A from '@theme/A'", "---\nsidebar_position: 1\n---"])
def test_an_anchor_of_docusaurus_is_the_id_of_its_heading(sign):
    site = {"a.mdx": f"{sign}\n\n[see](b.mdx#a-dog)\n", "b.mdx": "## A dog\n"}
    assert list(translated_site(site))[1] == "## A dogx \\{#a-dog}\n"


def test_the_label_of_a_heading_in_the_table_of_contents_is_translated():
    given, expected = marked('## «a big dog» { #dog data-toc-label="«dog»" .keep }\n')
    assert Run("a.md", given).text == expected
    assert 'label="&quot;a&#125;" .keep }' in Run("a.md", given, lambda _: '"a}').text


def test_a_wrapped_name_of_a_definition_becomes_one_line():
    run = Run("a.md", "- see [the big\n  dog]\n\n[the big dog]: dogs.md\n")
    assert run.text.startswith("- SEE [THE BIG DOG][the big dog]\n")


@pytest.mark.parametrize("term", ["<!-- a term -->\n", "«a term»\n", "«a term»"])
def test_a_box_may_start_a_definition(term):
    given, expected = marked(f'{term}\n:   !!! tip "«a dog»"\n\n        «a cat»\n\n:   !!! note\n')
    assert Run("a.md", given).text == expected


def test_a_target_of_any_scheme_stays():
    given, expected = marked("[«a dog»][b] [«a cat»](file:///keep)\n\n[b]: javascript:keep()\n")
    assert Run("a.md", given).text == expected


@pytest.mark.parametrize(
    "page", ["---\nrelated:\n  - pets/b.md#a-dog\n---\n", "[c]\n\n[c]: b.md\n[c]: b.md#a-dog\n"]
)
def test_a_link_in_front_matter_or_in_a_second_definition_keeps_its_anchor(page):
    translated = list(translated_site({"a.md": page, "b.md": "# A dog\n"}))
    assert translated[1] == '# <a id="a-dog"></a>A dogx\n'


def test_a_sentence_continues_across_a_comment_at_the_start_of_a_line():
    run = Run("a.md", "a dog\n<!-- keep --> sees [a cat]\n<!-- keep -->\n\n[a cat]: cat.md\n")
    assert run.read == ["a dog sees a cat"] and "SEES [A CAT][a cat]\n<!-- keep -->\n" in run.text


def test_an_anchor_is_in_braces_if_another_page_has_such_a_heading():
    site = {"a.md": "# Cats { #cats }\n\n[see](b.md#a-dog)\n", "b.md": "## A dog\n"}
    assert list(translated_site(site))[1] == "## A dogx {#a-dog}\n"


def test_faulty_toml_is_refused():
    with pytest.raises(kt.InputError, match="line 3: the front matter is not valid TOML"):
        Run("a.md", "+++\na = 1\nb = c\n+++\n")


def translated_site(texts):
    pages = [page_of(name, text) for name, text in texts.items()]
    for page in pages:
        page.neighbours = pages
        segments = page.segments(Direction("en", "de"))
        yield page.write({x: Translation([*x.parts, "x"]) for x in segments}).decode()


def test_only_a_heading_that_is_linked_to_keeps_its_anchor():
    links = "[a](../b/#café--tea) [b](b.md#cafe-tea) [c](/slug#setup_1) [d](b.md#own) [e][f]"
    site = {
        "a.md": f"# Setup\n\n{links}\n\n[f]: b.md#setup-linux\n\n```\n[a](#setup)\n```\n",
        "c.html": '<a href="b.html#use-ls">a</a> <a href="https://a.b/b#setup">b</a>',
        "02-b.md": '# Café & tea\n## Setup\n## Setup\n=== "Linux"\n\nUse `ls`\n--\n<b id=own></b>',
    }
    first, _, second = translated_site(site)
    assert "<a" not in first
    assert second.split("\n")[:6] == [
        '# <a id="cafe-tea"></a><a id="café--tea"></a>Café & teax',
        "## Setupx",
        '## <a id="setup_1"></a>Setupx',
        '=== "<a id="setup-linux"></a>Linuxx"',
        "",
        '<a id="use-ls"></a>Use `ls`x',
    ]


@pytest.mark.parametrize("sign", ["{{< toc >}}", "# Other {#other}"])
def test_an_anchor_is_in_braces_where_the_generator_reads_those(sign):
    page = page_of("a.md", f"# A dog\n\n[see](#a-dog)\n\n{sign}\n")
    finish = page.read_units(Direction("en", "de"))[0].finish
    assert finish("Ein Hund") == finish(finish("Ein Hund")) == "Ein Hund {#a-dog}"
    assert finish("A dog") == "A dog"


def test_a_line_that_rolls_into_the_next_cue_keeps_its_translation():
    cues = [" \nwe<00:00.500><c> paint</c>", "we paint\n ", "we paint\na door", "a door\nin green"]
    run = Run("a.vtt", "WEBVTT\n\n" + srt(*cues).replace(",", "."))
    assert run.read == ["we paint", "a door in green"]  # The times of words stay in their cue.
    texts = [block.split("\n", 2)[2] for block in run.text.split("\n\n")[2:5]]
    assert texts == ["WE PAINT\n ", "WE PAINT\nA DOOR", "A DOOR\nIN GREEN"]


def test_cues_that_share_the_screen_share_no_sentence():
    times = ["01,000 --> 00:00:04,000", "02,000 --> 00:00:03,000", "04,000 --> 00:00:05,000"]
    given = "".join(f"1\n00:00:{x}\n{y}\n\n" for x, y in zip(times, "abc", strict=True))
    assert Run("a.srt", given).read == ["a", "b", "c"]
    assert Run("a.srt", srt("{\\an8}police station", "my dog")).read == ["police station", "my dog"]
    staggered = "".join(f"1\n00:00:0{i},000 --> 00:00:0{i + 2},000\nwe go\n\n" for i in range(6))
    assert len(Run("a.srt", staggered).read[0].split()) == 12


def test_a_line_break_of_ass_is_a_line_break():
    run = Run("a.srt", srt("It is open.\\NNobody is\\nat home."))
    assert run.read == ["It is open.", "Nobody is at home."]
    assert run.text == srt("IT IS OPEN.\\NNOBODY IS\\nAT HOME.")


def test_two_markers_protect_a_span_of_xliff_even_across_segments():
    start, end = '<sm id="m" translate="no"/>', '<em startRef="m"/>'
    sources = [f"we like {start}a &amp; b{end} much", f"see {start}this", "and", f"that{end} now"]
    segments = "".join(f"<segment><source>{x}</source></segment>" for x in sources)
    root = '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en">'
    run = Run("a.xlf", f'{root}<file id="f"><unit id="u">{segments}</unit></file></xliff>')
    assert run.read == ["we like X much", "see", "now"]
    assert f"WE LIKE {start}a &amp; b{end} MUCH" in run.text and f"that{end} NOW" in run.text
