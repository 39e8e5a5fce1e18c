"""Tables as people save them: delimited text, Excel workbooks and Parquet."""

from widemargin.io.tables.options import ReadOptions
from widemargin.io.tables.reading import iter_table, read_table
from widemargin.io.tables.table import Table

__all__ = ["ReadOptions", "Table", "iter_table", "read_table"]
