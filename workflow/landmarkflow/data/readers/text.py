"""CSV and TSV, through DuckDB."""

import gzip
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from landmarkflow.data.readers.grid import TITLE_ROWS, Cells, Grid, header_row
from landmarkflow.errors import UserError, first_few
from landmarkflow.study.sources import TableSource

_DIALECT = """header=false, skip=0, quote='"', escape='"', comment=''"""


def read_text(source: TableSource, required: Sequence[str]) -> Grid:
    import duckdb

    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={"threads": 1}) as database:
        header, body = Path(folder, "header.csv"), Path(folder, "table.csv")
        skipped = _copy_from_header(source, required, header, body)
        # Sniffing the header alone keeps one faulty row from making another separator look better.
        is_tsv = ".tsv" in Path(source.path.lower()).suffixes and b"\t" in header.read_bytes()
        given = [source.delimiter or "\t"] if source.delimiter or is_tsv else []
        sniff = f"select Delimiter, len(Columns) from sniff_csv(?, {_DIALECT}{', delim=?' if given else ''})"
        ((separator, width),) = database.execute(sniff, [str(header), *given]).fetchall()
        read = f"from read_csv(?, {_DIALECT}, delim=?, columns=?, auto_detect=false, store_rejects=true)"
        columns = {f"c{index}": "VARCHAR" for index in range(width)}
        cells = database.sql(read, params=[str(body), separator, columns]).to_arrow_table().to_pandas()
        rejects = "select distinct line from reject_errors where trim(csv_line, ?) <> '' order by line"
        bad = [line + skipped for (line,) in database.execute(rejects, [" \t\n,;|\x1a"]).fetchall()]
    if bad:
        raise UserError(
            f"line {first_few(bad)} cannot be split into the header's {width} field(s) at {separator!r}. If that is "
            "not what separates them, set `separator:`. Otherwise quote values that hold it, close every quote, and "
            "remove notes below the table. From R, use write.csv()."
        )
    return Grid([Cells(header, cells[name].iloc[1:]) for name, header in cells.iloc[0].fillna("").items()], separator)


def _copy_from_header(source: TableSource, required: Sequence[str], header: Path, body: Path) -> int:
    """DuckDB reads few encodings and no mixed line ends, so it gets a plain copy. Gives the title rows left out."""
    opener: Callable[..., Any] = gzip.open if source.path.lower().endswith(".gz") else open
    encoding = "utf-8-sig" if source.encoding in (None, "utf-8") else source.encoding
    between = "[" + re.escape(source.delimiter or ",;|\t") + '"]'
    try:
        with opener(source.path, "rt", encoding=encoding) as text, body.open("w", encoding="utf-8") as out:
            top = [text.readline(1_000_000) for _ in range(TITLE_ROWS)]
            skipped = header_row((re.split(between, line) for line in top), required)
            out.writelines(top[skipped:])
            shutil.copyfileobj(text, out)
    except UnicodeError:
        raise UserError(
            f"it is not {source.encoding or 'utf-8'} text. Save it as CSV UTF-8, or name its encoding beside `path`: "
            "`encoding: windows-1252` for Excel's plain CSV, `encoding: utf-16` for its Unicode text."
        ) from None
    except (EOFError, zlib.error):
        raise UserError("the compressed file is cut short or damaged. Copy it again.") from None
    if not "".join(top).strip():
        raise UserError("the file is empty.")
    if "\0" in top[0]:
        raise UserError("it is not plain text. For Excel's Unicode text, add `encoding: utf-16`.")
    lines = ""
    for line in top[skipped:]:  # a quoted name may run over several lines
        if (lines := lines + line).strip() and lines.count('"') % 2 == 0:
            break
    header.write_text(lines.strip("\n") + "\n", "utf-8")
    return skipped
