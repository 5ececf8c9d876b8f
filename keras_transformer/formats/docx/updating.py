"""Writing the update of a Word document."""

from collections.abc import Iterator, Mapping, Sequence

from lxml import etree

from keras_transformer.formats.document import Dropped, Translations
from keras_transformer.formats.docx import carrying
from keras_transformer.formats.docx.document import COMMENTS, TYPES, WordDocument
from keras_transformer.formats.units import Unit
from keras_transformer.formats.xml.xml_stream import Element, name_of


class UpdatableWordDocument(WordDocument):
    """A Word document that can take paragraphs and comments from its earlier translation."""

    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(data, name)
        self._targets_by_part: dict[str, carrying.Targets] = {}

    def write_update(
        self,
        translations: Translations,
        kept: Mapping[Unit, tuple["UpdatableWordDocument", Unit]],
        earlier: "UpdatableWordDocument | None",
        heirs: Mapping[Unit, Unit],
        added: Sequence[Unit],
    ) -> tuple[bytes, list[Dropped]]:
        """Write the document with the `kept` translations, and with what reviewers had `added`.

        `heirs` maps each unit of the `earlier` translation to the unit that takes its place here.
        Return the file, and the added units for which there is no place.
        """
        for unit in self.units:
            if unit in kept:
                self._keep(unit, *kept[unit])
            else:
                self._translate(unit, translations)
        lost = self._add(earlier, heirs, added) if earlier and added else ()
        dropped = [Dropped(self.place(unit), self.wording(unit)) for unit in lost]
        return self._archived(), dropped

    def _keep(self, unit: Unit, earlier: "UpdatableWordDocument", old: Unit) -> None:
        if unit in self._descriptions:
            self._put(unit, [earlier.wording(old)])
            return
        (part, paragraph), (old_part, source) = self._paragraphs[unit], earlier._paragraphs[old]
        targets = self._targets(part), earlier._targets(old_part)
        paragraph.take_formatting_of(source)
        self._put(unit, carrying.with_codes_of(paragraph, source, targets))

    def _targets(self, part: str) -> carrying.Targets:
        if part not in self._targets_by_part:
            name = carrying.relationships_of(part)
            listed = self._parse(name) if name in self._types else ()
            self._targets_by_part[part] = {x.get("Id", ""): x.get("Target", "") for x in listed}
        return self._targets_by_part[part]

    def _add(
        self, earlier: "UpdatableWordDocument", heirs: Mapping[Unit, Unit], added: Sequence[Unit]
    ) -> Iterator[Unit]:
        """Insert a reviewer's paragraphs of the body, and comments. Yield the other added units."""
        theirs = {paragraph.element: unit for unit, (_, paragraph) in earlier._paragraphs.items()}
        body = next(part for part, label in self._labels.items() if label == "the body")
        places = {x: self._paragraphs[heirs[y]][1].element for x, y in theirs.items() if y in heirs}
        for unit in added:
            if unit not in earlier._paragraphs:
                yield unit
                continue
            part, old = earlier._paragraphs[unit][0], earlier._paragraphs[unit][1].element
            if name_of(parent := old.getparent()) == "body":
                places[old] = new = carrying.own_copy(old)
                before = next(
                    (places[x] for x in old.itersiblings(preceding=True) if x in places), None
                )
                if before is None:
                    self._roots[body].find("{*}body").insert(0, new)
                else:
                    before.addnext(new)
            elif name_of(parent) == "comment":
                owner = places.get(earlier._commented_paragraph(parent))
                if owner is None:
                    yield unit
                elif parent not in places:
                    places[parent] = owner
                    carrying.add_comment(self._comments(body, earlier, part), parent, owner)
            else:
                yield unit
        self._changed |= self._roots

    def _commented_paragraph(self, comment: Element) -> Element | None:
        name = f"{{{etree.QName(comment).namespace}}}id"
        marks = (x for root in self._roots.values() for x in root.iter("{*}commentReference"))
        mark = next((each for each in marks if each.get(name) == comment.get(name)), None)
        return None if mark is None else next(mark.iterancestors("{*}p"), None)

    def _comments(self, body: str, earlier: "UpdatableWordDocument", old_part: str) -> Element:
        """The root of the part with the comments, which is made if there is none."""
        if COMMENTS not in self._labels.values():
            part, old = f"{body.rpartition('/')[0]}/comments.xml", earlier._roots[old_part]
            self._labels[part], self._roots[part] = (
                COMMENTS,
                etree.Element(old.tag, nsmap=old.nsmap),
            )
            name = carrying.relationships_of(body)
            listed = self._parse(name) if name in self._types else carrying.no_relationships()
            self._changed |= {TYPES: (types := self._parse(TYPES)), name: listed}
            carrying.declare_comments(types, listed, part, earlier._types[old_part])
        return next(self._roots[x] for x, label in self._labels.items() if label == COMMENTS)
