"""Reading and changing one attribute of a start tag of XML or HTML, and no other character."""

import regex

from keras_transformer.text.syntaxes.braces import balanced

_NAME = regex.compile(r"<[^\s/>]*+")
# In MDX and in templates, braces without quotes may hold an expression with spaces.
_ATTRIBUTE = regex.compile(
    rf"""\G[\s/]*+(?P<name>{balanced(8)}|[^\s/>][^\s=/>]*+)
    (?:\s*+=\s*+(?:"(?P<value>[^"]*+)"|'(?P<value>[^']*+)'|(?P<value>(?:{balanced(8)}|[^\s>])*+)))?""",
    regex.VERBOSE,
)


def with_attribute(tag: str, name: str, value: str) -> str:
    """The start tag with this attribute, which is added at the end if the tag lacks it.

    The value must already be escaped.
    """
    end = _NAME.match(tag).end()
    for found in _ATTRIBUTE.finditer(tag, end):
        if found["name"].lower() == name.lower():
            return f'{tag[: found.end("name")]}="{value}"{tag[found.end() :]}'
        end = found.end()
    return f'{tag[:end]} {name}="{value}"{tag[end:]}'


def spelled_value(tag: str, name: str) -> str:
    """The attribute's value as the tag spells it, without its quotes."""
    found = _ATTRIBUTE.finditer(tag, _NAME.match(tag).end())
    return next((each["value"] or "" for each in found if each["name"].lower() == name), "")
