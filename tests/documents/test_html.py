import html

import lxml.html
import pytest

import keras_transformer as kt
from keras_transformer.formats.html.start_tags import with_attribute
from tests.documents.engines import Run, backwards, chances, random_text, same_words, shout
from tests.helpers import backend_free

pytestmark = backend_free
PAGE = """<!DOCTYPE html>\r
<HTML lang="«en|de»"><head><meta charset=utf-8><title>«a page»</title>\r
<meta name="description" content="«about dogs»"><meta name="viewport" content="width=device-width">
<style>p > a { color: red }</style><script>if (a < b) say("<p>hello")</script></head>
<body><!-- a note -->
  <h1 class=big>
    <a href='/a?b&c'>  «the dog» </a>
  </h1>
  <p>«run» <code>ls <b>here</b></code> «or» <em>«wait»</em> &amp; «see»<br/>«more»
  <p translate=no>keep <span translate="yes">«not this»</span>
  <p>«see» <img src=a.png alt="«a cat»"> «and» <i lang="fr">le chat</i>
  <p>«by» <b class="x notranslate">Acme</b>
  <pre>keep  this</pre><textarea placeholder="«type»">keep</textarea>
  <input type=submit value="«send»"><input value="keep"><a href="#"><div>«a card»</div></a>
  <ul><li>«one»<li>«two» &lt; 3</ul> &copy; 2020
</body></HTML>
"""


def marked(form):
    """The source and the expected result. «text» is translated, and «a|b» changes from a to b."""
    pieces = form.replace("»", "«").split("«")
    pairs = [(x, x) if i % 2 == 0 else [*x.split("|"), x.upper()][:2] for i, x in enumerate(pieces)]
    return ["".join(side) for side in zip(*pairs, strict=True)]


def test_text_and_attributes_are_translated_and_all_else_keeps_its_bytes():
    given, expected = marked(PAGE)
    assert Run("a.html", given).text.split("\n") == expected.split("\n")
    assert Run("a.html", given, str).text == given.replace('"en"', '"de"')


def test_a_sentence_is_read_across_tags_and_lines_but_a_menu_is_not():
    given = "<p>the\n  <b>dog </b><i>sees</i> <kbd>Q</kbd>.<nav><a>home</a> <a>about us</a></nav>"
    assert Run("a.html", given).read == ["the dog sees X.", "home", "about us"]


def test_a_copied_text_gets_no_new_space_beside_its_markup():
    given = "<p>a <b>dog</b> and<img src=a.png>trees, <code>x</code>-ray  and H<sub>2</sub>O"
    assert Run("a.html", given, str).text == given


def test_the_page_stays_readable_in_its_encoding():
    for start, encoding in (("<html>", "ascii"), ("<meta charset='ISO-8859-1'>é", "cp1252")):
        output = Run("a.html", f"{start}<p>a".encode(encoding), lambda _: "ä字").output
        assert lxml.html.fromstring(output).findtext(".//p") is not None
        assert html.unescape(output.decode(encoding)).endswith("<p>ä字")
    assert Run("a.html", "<p>a", lambda _: "ä").text == "<p>ä"
    assert Run("a.html", "<html>", target="ar").text == '<html lang="ar" dir="rtl">'


@pytest.mark.parametrize(
    ("tag", "expected"),
    [
        ("<a>", '<a alt="&lt;&quot;">'),
        ("<a b=c />", '<a b=c alt="&lt;&quot;" />'),
        ("<a data-alt='alt=x>' ALT = 'b\"' c>", "<a data-alt='alt=x>' ALT=\"&lt;&quot;\" c>"),
        ("<a\nalt=b/c>", '<a\nalt="&lt;&quot;">'),
    ],
)
def test_one_attribute_is_set(tag, expected):
    assert with_attribute(tag, "alt", "&lt;&quot;") == expected


def random_html(chance, depth=0):
    pieces = []
    for _ in range(chance.randint(1, 3)):
        text = html.escape(random_text(chance, most_words=3))
        inner = random_html(chance, depth + 1) if depth < 2 else text
        tag = chance.choice(["b", "span", "code", "em"])
        options = [f"<{tag}>{inner}</{tag}>", f'<img alt="{text}">', "<br>", "<!-- c -->"]
        pieces += [text, chance.choice(options)]
    return chance.choice(["", " ", "\n"]).join(pieces)


@pytest.mark.parametrize("script", [shout, backwards])
def test_random_pages_keep_their_tree_and_their_text(script):
    for chance in chances(40):
        given = "<div>" + "".join(f"<p>{random_html(chance)}</p>" for _ in "abc") + "</div>"
        run = Run("a.html", given, script)
        assert "could not be placed" not in "".join(run.warnings)
        trees = [lxml.html.fromstring(x) for x in (given, run.text)]
        paths = [
            sorted([str(y.tag) for y in (x, *x.iterancestors())] for x in z.iter()) for z in trees
        ]
        codes = [sorted(x.text_content() for x in tree.iter("code")) for tree in trees]
        assert len(paths[0]) == len(paths[1]) and codes[0] == codes[1]
        if script is shout:
            assert paths[0] == paths[1], (given, run.text)
            assert same_words(*(x.text_content() for x in trees)), (given, run.text)
            assert sorted(x.upper().replace(" ", "") for x in trees[0].xpath("//@alt")) == sorted(
                x.upper().replace(" ", "") for x in trees[1].xpath("//@alt")
            )


@pytest.mark.parametrize(
    "rest", ["<a href='", "<script>a", "<![x", "<a " * 100_000, "<!-- a"], ids=range(5)
)
def test_markup_that_never_ends_is_refused(rest):
    with pytest.raises(kt.InputError, match=r"a\.html, line 2: a tag, a comment or a script"):
        Run("a.html", f"<p>a\n{rest}")


@pytest.mark.parametrize(
    ("form", "read"),
    [
        ("«add» 10<sup>3</sup> «of» H<sub>2</sub>SO<sub>4</sub>", ["add X of Y"]),
        ("«see this»<sup><a href=#f>1</a></sup> «and that.»<sup>[2]</sup>", ["see this and that."]),
        ("<b>«w»«|ORD»</b>«ord|» «for» $<b>5</b>", ["word for $5"]),
        ("{% if a > b %}«a dog»{% endif %}«sees» {{ a && b }}", ["a dog", "sees X"]),
        ("«a» <%= a.b %> «dog» <?php echo $a->b; ?> «waits»", ["a X dog waits"]),
    ],
)
def test_indices_and_template_tags_stay_whole(form, read):
    given, expected = marked(form)
    run = Run("a.html", given)
    assert run.read == read
    assert run.text == expected


def test_a_no_break_space_stays_between_copied_words():
    assert Run("a.html", "add 10&nbsp;kg.", lambda _: "10 kg dazu").text == "10&nbsp;kg dazu"


def test_a_sentence_continues_across_a_button_but_a_label_stands_alone():
    given = (
        "<p>press <button>the button</button> or <x-key>Q</x-key>.<p>a cart <button>Empty</button>"
    )
    given += "<p><button>save</button> <button>quit</button>"
    assert Run("a.html", given).read == [
        "press the button or Q.",
        "a cart",
        "Empty",
        "save",
        "quit",
    ]
