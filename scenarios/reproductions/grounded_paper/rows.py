"""Tables 2 to 7: what the paper measured, and which of our runs answers each row."""

from typing import NamedTuple

METRICS = ("success", "coherence", "inventory")
PUBLISHED = {
    "CLEVR": ("99.65 ± 0.13", "93.86 ± 1.09", "46.72 ± 2.45"),
    "WINE": ("99.74 ± 0.15", "88.67 ± 1.92", "52.67 ± 2.93"),
    "CREDIT": ("99.67 ± 0.13", "87.72 ± 2.50", "51.43 ± 2.49"),
    "CoGenT A": ("99.63 ± 0.12", "93.50 ± 1.96", "47.63 ± 3.40"),
    "CoGenT B": ("99.62 ± 0.12", "93.51 ± 1.83", "47.58 ± 3.59"),
    "HOM-19": ("99.66 ± 0.12", "93.75 ± 1.26", "46.34 ± 3.62"),
    "HET-19": ("98.47 ± 1.33", "89.73 ± 3.62", "48.25 ± 2.68"),
    "HOM-10": ("99.60 ± 0.42", "92.82 ± 2.93", "47.33 ± 6.35"),
    "HET-10": ("85.55 ± 9.54", "59.00 ± 14.54", "52.68 ± 8.23"),
    "DEF-1": ("98.31 ± 1.67", "90.15 ± 2.99", "47.05 ± 3.82"),
    "DEF-10": ("89.95 ± 4.28", "66.61 ± 7.55", "47.72 ± 3.20"),
    "SHIFT-0.1": ("99.62 ± 0.13", "93.48 ± 2.02", "46.82 ± 1.60"),
    "SHIFT-1": ("99.61 ± 0.14", "93.73 ± 1.44", "46.16 ± 4.01"),
    "NOISE-0.1": ("98.40 ± 0.63", "82.65 ± 3.07", "47.72 ± 2.28"),
    "NOISE-1": ("87.04 ± 2.44", "46.58 ± 1.27", "49.00 ± 6.38"),
    "CLEVR before WINE": ("99.61 ± 0.11", "93.75 ± 1.85", "46.41 ± 2.67"),
    "CLEVR-WINE": ("99.72 ± 0.20", "88.13 ± 2.34", "52.40 ± 2.49"),
    "CLEVR-CONT": ("99.60 ± 0.14", "93.72 ± 1.83", "46.36 ± 2.34"),
}
"""Mean ± 2 sd over 10 runs: success in %, coherence in %, and words."""


class Row(NamedTuple):
    """An evaluation in the runs of one condition."""

    part: str
    condition: str
    evaluation: str = "test"


def _named(part: str, *conditions: str) -> dict[str, Row]:
    return {condition: Row(part, condition) for condition in conditions}


DEFECTS = ("DEF-1", "DEF-1 (half)", "DEF-10", "DEF-10 (half)")
PERCEPTION = ("SHIFT-0.1", "SHIFT-1", "NOISE-0.1", "NOISE-1")
VARIANTS = ("CLEVR (pictured scenes)", "CLEVR (simulated)")
ROWS = {
    **_named("clevr", "CLEVR"),
    **_named("variants", *VARIANTS),
    **_named("wine", "WINE"),
    **_named("credit", "CREDIT"),
    "CoGenT A": Row("cogent", "CoGenT"),
    "CoGenT B": Row("cogent", "CoGenT", "CoGenT B"),
    **_named("sensors", "HOM-19", "HET-19", "HOM-10", "HET-10"),
    **_named("defects", *DEFECTS),
    **_named("perception", *PERCEPTION),
    **_named("literal", *(f"{name} (literal)" for name in PERCEPTION)),
    "CLEVR before WINE": Row("continual", "CLEVR then WINE", "CLEVR"),
    "WINE-UNSEEN": Row("continual", "CLEVR then WINE", "WINE-UNSEEN"),
    "CLEVR-WINE": Row("continual", "CLEVR then WINE", "CLEVR-WINE"),
    "CLEVR-CONT": Row("continual", "CLEVR then WINE", "CLEVR-CONT"),
}
PARTS = tuple(dict.fromkeys(row.part for row in ROWS.values()))


class PaperTable(NamedTuple):
    """One of the paper's tables: its title, a note on our method, and the names of its rows."""

    title: str
    text: str
    rows: tuple[str, ...]


TABLES = (
    PaperTable(
        "Table 2: three data sets",
        "WINE's file holds duplicates, and the test leaves out rows that repeat a training row.",
        ("CLEVR", "WINE", "CREDIT"),
    ),
    PaperTable(
        "Table 3: unseen combinations",
        "Each population is trained with the colours of A, and tested on A and on B.",
        ("CoGenT A", "CoGenT B"),
    ),
    PaperTable(
        "Table 4: different sensors",
        "Agents share one random subset of the 20 sensors (HOM), or have one each (HET).",
        ("HOM-19", "HET-19", "HOM-10", "HET-10"),
    ),
    PaperTable(
        "Table 5: sensor defects",
        "Halfway, all agents lose sensors, as the paper's text says, or half of them do, as the "
        "authors' run sheets say. The paper has one row for both. Only the first leaves "
        "the population with as few sensors as HET-10 has.",
        ("DEF-1", "DEF-1 (half)", "HET-19", "DEF-10", "DEF-10 (half)", "HET-10"),
    ),
    PaperTable(
        "Table 6: shift and noise",
        "The paper's 0.1 and 1 are read as percentages of a sensor's range, as in the authors' run "
        "sheets: standard deviations of 0.001 and 0.01. The literal rows use 0.1 and 1.",
        ("CLEVR", *(name + kind for name in PERCEPTION for kind in ("", " (literal)"))),
    ),
    PaperTable(
        "Table 7: continual learning",
        "The CLEVR populations go on to WINE. WINE-UNSEEN tests them on it before they learn it, "
        "and CLEVR-CONT tests them on CLEVR afterwards.",
        ("CLEVR before WINE", "WINE-UNSEEN", "CLEVR-WINE", "CLEVR-CONT"),
    ),
    PaperTable(
        "CLEVR in other forms",
        "The pictured scenes are those of the pictures themselves, not recombined.",
        ("CLEVR", *VARIANTS),
    ),
)
