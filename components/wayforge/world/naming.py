"""What a person would call a thing, from the name that a modeller gave it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable

BUILDING = "building"


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_STRUCTURE = _set(
    """wall floor flooring ceiling roof ground groundplane slab terrain building baseboard skirting beam stair staircase
    ramp window doorframe facade foundation road pavement sidewalk"""
)
_THINGS = _set(
    """armchair barrel basket bathtub bed bench bicycle bin board bookcase bottle box bucket cabinet camera car carpet
    cart chair chandelier clock computer cone cooker counter crate cupboard curtain desk dishwasher door dresser
    dumbbell extinguisher fan forklift fridge jack ladder lamp light locker machine mailbox microwave mirror monitor
    nightstand ottoman oven painting pallet partition piano picture pillar plant printer rack railing rug shelf shelves
    shower sideboard sign sink sofa stool stove table television toilet tree trolley vase wardrobe washbasin
    whiteboard"""
)
_QUALIFIERS = _set(
    """balcony bar ceiling coffee cooking corner deck dining filing fire floor folding garden grand kitchen office pool
    reading security shoe side sliding tool traffic vending wall washing"""
)
# The generator's words, so that a policy hears the ones that it was trained on.
_SYNONYMS = {
    "tv": "television",
    "couch": "sofa",
    "refrigerator": "fridge",
    "night stand": "nightstand",
    "bedside table": "nightstand",
    "bookshelf": "bookcase",
    "book shelf": "bookcase",
    "arm chair": "armchair",
    "white board": "whiteboard",
    "trash can": "bin",
    "trash bin": "bin",
    "trashcan": "bin",
    "trash": "bin",
    "dustbin": "bin",
    "airconditioner": "air conditioner",
    "rangehood": "range hood",
}
_MEANINGLESS = _set(
    """cube sphere icosphere ico cylinder capsule plane circle torus polygon poly surface curve nurbs bezier shape solid
    mesh geom geometry object obj node group grp root scene world model instance component prim xform transform empty
    default untitled unnamed new copy clone final low high lod mat material texture visual collision collider link
    element entity item part piece prop asset static sm sketchfab gltf glb fbx dae usd stl scan chunk tile layer
    prototype proto furniture obstacle clutter cluttering misc stuff thing unit north south east west left right front
    back top bottom upper lower inner outer main body base frame leg seat arm handle cushion panel room house home
    interior exterior level bedroom bathroom living corridor hall warehouse ifc standard case"""
)
_LONGEST = 3  # words


def _words(name: str) -> list[str]:
    """Lower case, without numbers, codes and the single letters that mark variants."""
    name = re.sub(r"(?i)(?<![a-z0-9])(?=[a-f]*\d)[0-9a-f]{6,}(?![a-z0-9])", " ", unicodedata.normalize("NFC", name))
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    text = " ".join(re.findall(r"[^\W\d_]{2,}", name.lower()))
    for phrase, word in _SYNONYMS.items():
        text = re.sub(rf"\b{phrase}\b", word, text)
    return text.split()


def _among(word: str, known: Collection[str]) -> bool:
    return word in known or word.removesuffix("s") in known


def shared_prefixes(names: Iterable[str]) -> set[str]:
    """Words that start most names of a file, such as its maker's, and so tell none apart."""
    distinct = {tuple(words) for name in set(names) if (words := _words(name))}
    counts = Counter(words[:end] for words in distinct for end in range(1, len(words)))
    return {word for prefix, count in counts.items() if count >= max(3, len(distinct) / 2) for word in prefix}


def known_name(name: str) -> str:
    """A kind of thing that is known here, `BUILDING` for a part of one, or else empty."""
    words = _words(name)
    for at, word in reversed(list(enumerate(words))):
        if _among(word, _STRUCTURE):
            return BUILDING
        # A box is also what modelling tools call a plain cuboid.
        if _among(word, _THINGS) and not re.fullmatch(r"(?i)(box|cone)[\W\d_]*", name):
            qualified = at and (words[at - 1] in _QUALIFIERS or words[at - 1] in _THINGS - {word, "door", "shelves"})
            return " ".join([*words[at - bool(qualified) : at], word if word in _THINGS else word[:-1]])
    return ""


def spoken_name(name: str, prefixes: Collection[str] = ()) -> str:
    """`known_name`, or else the name's own words if they can be said. Empty if it means nothing."""
    if known := known_name(name):
        return known
    words = [word for word in _words(name) if word not in prefixes and not _among(word, _MEANINGLESS | {"box", "cone"})]
    sayable = all(len(word) > 2 and re.search(r"[aeiouy]|[^a-z]", word) for word in words)
    return " ".join(words) if sayable and len(words) <= _LONGEST and not _QUALIFIERS.issuperset(words) else ""
