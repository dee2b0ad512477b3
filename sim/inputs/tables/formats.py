"""Which format a file is in: as its first bytes declare, or else as its suffix says."""

import re
from typing import NamedTuple

from sim.inputs.tables.packing import File


class FileFormat(NamedTuple):
    """A format, and how it is recognised."""

    title: str
    """What messages call a file in it."""
    suffixes: str = ""
    opening: str = ""
    """A pattern for the start of the text, after any comments."""
    banner: bytes = b""
    """A pattern for the very first bytes."""


TEXT = FileFormat("delimited text")
PARQUET = FileFormat("a Parquet file", ".parquet .pq .parq", banner=rb"PAR1\x15")
WORKBOOK = FileFormat("a workbook", ".xlsx .xlsm .xlsb .xls .ods")
ARFF = FileFormat("an ARFF table", ".arff", r"@relation\s")
GML = FileFormat("a GML network", ".gml", r'(?:\w+\s+(?:"[^"]*"|[\d.]+)\s+){0,5}graph\s*\[')
GRAPHML = FileFormat("a GraphML network", ".graphml", r"<(?:\w+:)?graphml[\s>/]")
GEXF = FileFormat("a GEXF network", ".gexf", r"<gexf[\s>/]")
PAJEK = FileFormat(
    "a Pajek file", ".net .paj .pajek .clu", r"\*(?:vertices\s+\d|network\b|partition\b)"
)
UCINET = FileFormat("a UCINET DL network", ".dl", r"dl[\s,]+(?:n[rcm]?[\s=]+\d|format\s*=)")
MATRIX_MARKET = FileFormat("a Matrix Market file", ".mtx", banner=rb"(?i)\W{1,9}MatrixMarket\s")
ARCHIVES = ".tar .tgz .7z .rar .zst .zip .gz"

FORMATS = (
    *(PARQUET, WORKBOOK, ARFF, GML, GRAPHML, GEXF, PAJEK, UCINET, MATRIX_MARKET),
    # These are known only so that they can be named, and are never taken for delimited text.
    FileFormat("JSON", ".json .jsonl .ndjson .cyjs .cx", r'(?:\[\s*)*\{\s*"[^"]*"\s*:|\[\s*\['),
    FileFormat("a web page", ".html .htm", r"<html[\s>]"),
    FileFormat("an XGMML network", ".xgmml", r"<graph\s"),
    FileFormat("XML that is neither GraphML nor GEXF", ".xml", r"<[\w:]+\s+xmlns"),
    FileFormat("a Graphviz DOT file", ".dot .gv", r'(?:strict )?(?:di)?graph\s*[\w" ]*\s?\{\s'),
    FileFormat("an adjacency list", ".adjlist", banner=rb"#.*\n# GMT \w{3} "),
    FileFormat("a Cytoscape SIF network", ".sif"),
    FileFormat("a GUESS GDF network", ".gdf", "nodedef>"),
    FileFormat("a Netdraw VNA network", ".vna", r"\*(?:node|tie) data"),
    FileFormat("a Trivial Graph Format network", ".tgf"),
    FileFormat("an LGL network", ".lgl"),
    FileFormat("a LEDA network", ".gw .leda", r"LEDA\.GRAPH"),
    FileFormat("a Tulip network", ".tlp", r"\(tlp "),
    FileFormat("a DIMACS network", ".dimacs", r"(?:c\b.*\n)*p (?:edge|sp|max|min|col) \d+ \d"),
    FileFormat("a METIS network", ".metis"),
    FileFormat("a graph6 or sparse6 network", ".g6 .s6", ">>(?:graph|sparse)6<<"),
    FileFormat("a graph-tool network", ".gt"),
    FileFormat("a Gephi project", ".gephi"),
    FileFormat("a Cytoscape session", ".cys"),
    FileFormat("a binary UCINET data set", ".##h .##d"),
    FileFormat("a MATLAB data file", banner=rb"MATLAB \d\.\d MAT-file"),
    FileFormat("an R data file", ".rds .rda .rdata"),
    FileFormat("a NumPy file", ".npy .npz", banner=rb"\x93NUMPY"),
    FileFormat("a Python pickle", ".pkl .pickle .gpickle", banner=rb"\x80[\x02-\x05]"),
    FileFormat("an HDF5 file", ".h5 .hdf5", banner=rb"\x89HDF"),
    FileFormat("an Arrow file", ".feather .arrow", banner=rb"ARROW1\0"),
    FileFormat("a Stata, SPSS or SAS data file", ".dta .sav .sas7bdat"),
    FileFormat("an SQLite database", banner=rb"SQLite format 3\0"),
    FileFormat("a PDF document", ".pdf", banner=rb"%PDF-\d"),
    FileFormat("a picture", ".png .jpg .jpeg .svg"),
    FileFormat("an archive that must be unpacked first", ARCHIVES, banner=rb"\x1f\x8b|\xfd7zXZ"),
)
COMMENTS = re.compile(r"(?:[\s\ufeff]+|[#%].*|//.*|<\?.*?\?>|<!--(?s:.*?)-->|<!(?i:doctype).*?>)*")


def recognise(file: File) -> FileFormat:
    """Return the format of what a file holds, looking inside it if it is packed."""
    suffix, head = file.head()
    text = head.decode(file.layout.encoding, "replace").replace("\r", "\n")
    text = COMMENTS.sub("", text, count=1)
    for known in FORMATS:
        if known.banner and re.match(known.banner, head):
            return known
        if known.opening and re.match(known.opening, text, re.IGNORECASE):
            return known
    return next((known for known in FORMATS if suffix in known.suffixes.split()), TEXT)
