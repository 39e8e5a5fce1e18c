import bz2
import csv
import gzip
import lzma
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from widemargin.io.tables import ReadOptions, iter_table, read_table, reading
from widemargin.io.tables.cells import read_number

CLEAN = "town,size,price,sold\nOslo,1.5,1200,2024-01-31\nNew York,,35.25,2024-02-01\nZürich,-2.125,7,2023-12-24\n"
ROWS = [
    ["town", "size", "price", "sold"],
    ["Oslo", 1.5, 1200, date(2024, 1, 31)],
    ["New York", None, 35.25, date(2024, 2, 1)],
    ["Zürich", -2.125, 7, date(2023, 12, 24)],
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, ReadOptions(**options))

    return read


@pytest.fixture
def workbook(tmp_path):
    def write(**sheets):
        book = pytest.importorskip("openpyxl").Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return write


def assert_clean(table):
    assert [table.kind(name) for name in ROWS[0]] == ["text", "number", "number", "date"]
    assert table.texts("town") == ["Oslo", "New York", "Zürich"]
    np.testing.assert_array_equal(table.numbers("size"), [1.5, np.nan, -2.125])
    np.testing.assert_array_equal(table.numbers("price"), [1200, 35.25, 7])
    np.testing.assert_array_equal(table.dates("sold"), [19753, 19754, 19715])


SPELLINGS = {
    "clean": CLEAN,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "stray spaces": CLEAN.replace(",", " , "),
    "space before a quote": CLEAN.replace("1200", ' "1,200"'),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title": "Sales, by town\n\n" + CLEAN,
    "padded title": "Sales;;;\n;;;\n" + GERMAN,
    "comments": "# exported today\n" + CLEAN + "# end\n",
    "sep line": "sep=;\n" + GERMAN,
    "group names": "Where,How much,,When\n" + CLEAN,
    "units": CLEAN.replace("sold\n", "sold\n,m2,EUR,\n"),
    "totals": CLEAN + "Total,-0.625,1242.25,\n",
    "capitals": CLEAN.replace("town,size", "TOWN ,Size"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in the data": CLEAN.replace("\n", ",\n").replace("sold,", "sold"),
    "row names from R": "town,size,price,sold\n"
    + "".join(f"{number},{line}\n" for number, line in enumerate(CLEAN.splitlines()[1:])),
    "marks for missing": CLEAN.replace(",,", ",N/A,"),
    "day first": CLEAN.replace("2024-01-31", "31/01/2024").replace("2024-02-01", "01/02/2024"),
    "month first": CLEAN.replace("2024-01-31", "1/31/24").replace("2024-02-01", "2/1/24"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, spelling):
    assert_clean(read(SPELLINGS[spelling]))


@pytest.mark.parametrize(("suffix", "codec"), [(".gz", gzip), (".bz2", bz2), (".xz", lzma)])
def test_compressed_files(read, suffix, codec):
    packed = codec.compress(CLEAN.encode())
    assert_clean(read(packed, f"t.csv{suffix}"))
    with pytest.raises(ValueError, match="cannot be read"):
        read(packed[:-12], f"t.csv{suffix}")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(read, encoding):
    with pytest.raises(ValueError, match="--encoding"):
        read(CLEAN.encode(encoding))
    assert_clean(read(CLEAN.encode(encoding), encoding=encoding))


@pytest.mark.parametrize(
    ("text", "option", "value", "expected"),
    [
        ("a;b\n1.234;5\n", "decimal", "comma", 1234),
        ("a;b\n1.234;5\n", "decimal", "point", 1.234),
        ("a\tb\n1.234\t950\n", "decimal", "comma", 1234),
        ("a\tb\n1,234\t5\n", "decimal", "comma", 1.234),
        ("a,b\n01/02/1970,5\n", "dates", "day-first", 31),
        ("a,b\n01/02/1970,5\n", "dates", "month-first", 1),
    ],
)
def test_ambiguity_names_the_cell_and_the_option_that_settles_it(read, text, option, value, expected):
    convert = "dates" if option == "dates" else "numbers"
    with pytest.raises(ValueError, match=rf"line 2, column 'a'.*two ways.*--{option}"):
        getattr(read(text), convert)("a")
    assert getattr(read(text, **{option: value}), convert)("a") == [expected]


def test_a_neighbouring_column_shows_the_decimal_mark(read):
    assert read("a;b\n1.234;0,5\n").numbers("a") == [1234]
    assert read("a;b\n1.234;0.5\n").numbers("a") == [1.234]


@pytest.mark.parametrize(
    ("text", "names", "n_rows"),
    [
        ("5.1,3.5,rose\n4.9,3.0,rose\n", ["column 1", "column 2", "column 3"], 2),
        ("1,2,3\n4,5,6\n", ["column 1", "column 2", "column 3"], 2),
        ("A1,1.5,2.5\nA2,3.5,1.5\n", ["column 1", "column 2", "column 3"], 2),
        ("0,1,2\n4,5,6\n", ["0", "1", "2"], 1),
        ("country,2019,2020\nPeru,1,2\nChad,3,4\n", ["country", "2019", "2020"], 2),
        ("colour,shape\nred,round\nblue,flat\n", ["colour", "shape"], 2),
        (",x\n0,1.5\n1,2.5\n", ["column 1", "x"], 2),
        ("x,x,\n1,2,3\n", ["x", "x (2)", "column 3"], 1),
        ("# x,y\n1,2\n", ["x", "y"], 1),
        ("x    y\n 1.5  2\n10.0  3\n", ["x", "y"], 2),
        ("town name\nNew York\nSan José\n", ["town name"], 2),
        ("x,y\nNA,NA\n1,2\n", ["x", "y"], 2),
        ("kind,n\nTotal,1\nTotal,2\n", ["kind", "n"], 2),
    ],
)
def test_the_header_is_told_from_the_data(read, text, names, n_rows):
    table = read(text)
    assert (table.names, len(table)) == (names, n_rows)


def test_the_header_row_can_be_stated(read):
    assert read("a,b\nc,d\n1,2\n", header_row=2).names == ["c", "d"]
    assert len(read("a,b\nc,d\n", header_row=0)) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: the header has 2 cells, and this row has 3"),
        ('a,b\n1,"two\nlines"\n2,x\n3\n', "line 5: .* this row has 1"),
        ('a,b\n1,x\n2,"y\n3,x\n4,y\n5,x\n', "line 3: a quotation mark is left open"),
        ('a,b\n1,x\n2,"y\n3,x\n', "line 3: a quotation mark is left open"),
        pytest.param("a," * 20_001 + "\n", "limit of 20,000 columns", id="wide"),
        pytest.param("a" * 5_000_000, "longer than the limit", id="long"),
        (b"PAR1 and no more", "Parquet"),
        (b"PK\x03\x04 and no more", "Excel workbook"),
        (b"\xd0\xcf\x11\xe0", "Excel 97"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize("slip", ["about 3", "inf"])
def test_a_slip_among_numbers_is_named_and_does_not_turn_them_into_text(read, slip):
    table = read("a,b\n" + "".join(f"{n}.5,1\n" for n in range(20)) + f"\n{slip},1\n")
    assert table.kind("a") == "number"
    with pytest.raises(ValueError, match=f"line 23, column 'a': '{slip}' is not a number"):
        table.numbers("a")


@pytest.mark.parametrize("block_bytes", range(205, 225))  # In some of these, a block ends within the quoted cell.
@pytest.mark.parametrize("last", ["", "# A comment needs the slow reader.\n"])
def test_batches_lose_no_row_around_a_cell_of_several_lines(last, tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(reading, "BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(reading, "_WHOLE_BLOCK_BYTES", block_bytes)
    lines = [f"{n},x\n" if n != 150 else '150,"two\nlines"\n' for n in range(200)]
    (tmp_path / "t.csv").write_text("Title\nn,word\n" + "".join([*lines, last]))
    assert len(list(iter_table(tmp_path / "t.csv"))) > 3
    table = read_table(tmp_path / "t.csv")
    assert table.numbers("n").tolist() == list(range(200))
    assert table.texts("word")[149:152] == ["x", "two\nlines", "x"]
    assert table.places.tolist() == [*range(3, 154), *range(155, 204)]


def test_a_workbook_with_a_title_and_notes(workbook):
    table = read_table(workbook(notes=[["Read me"]], data=[[], [None, "Sales"], *([None, *row] for row in ROWS)]))
    assert_clean(table)
    assert table.where(0).endswith("row 4")


def test_a_workbook_s_own_numbers_are_never_ambiguous(workbook):
    table = read_table(workbook(data=[["a", "b"], [1.234, "0,5"], [2.345, "1.234"]]))
    assert (table.numbers("a").tolist(), table.numbers("b").tolist()) == ([1.234, 2.345], [0.5, 1234])


def test_two_tables_in_a_workbook_need_a_choice(workbook):
    path = workbook(old=ROWS[:2], new=ROWS)
    with pytest.raises(ValueError, match=r"'old', 'new'.*--sheet"):
        read_table(path)
    assert_clean(read_table(path, ReadOptions(sheet="NEW")))


def test_a_stray_cell_far_away_is_refused_not_allocated(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(ValueError, match="limit"):
        read_table(tmp_path / "t.xlsx")


def test_parquet_types(tmp_path):
    columns = {name: list(values) for name, *values in zip(*ROWS, strict=True)}
    columns["town"] = pa.array(columns["town"]).dictionary_encode()
    columns["exact"] = [Decimal("1.234"), Decimal("2.500"), None]
    columns["flag"] = [True, False, None]
    columns["at"] = pa.array([datetime(1970, 1, 2, 12), None, None], pa.timestamp("ns", "Europe/Oslo"))
    columns["key"] = [2**62 + 1, 0, None]
    columns["nested"] = [[1], [], None]
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet")
    assert_clean(table)
    np.testing.assert_array_equal(table.numbers("exact"), [1.234, 2.5, np.nan])
    np.testing.assert_array_equal(table.dates("at"), [1.5, np.nan, np.nan])
    assert table.texts("flag") == ["true", "false", ""]
    assert table.texts("key")[0] == str(2**62 + 1)
    assert table.find("nested") is None


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "t.csv"


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text('ab é,;"\n', max_size=6), min_size=1, max_size=8), st.sampled_from(",;\t"))
def test_whatever_the_csv_module_writes_comes_back(scratch, texts, separator):
    with scratch.open("w", newline="", encoding="utf-8") as file:
        rows = [[number, text, number / 4] for number, text in enumerate(texts)]
        csv.writer(file, delimiter=separator).writerows([["n", "text", "x"], *rows])
    table = read_table(scratch)
    assert table.texts("text") == [text.strip() for text in texts]
    assert table.numbers("x").tolist() == [row[2] for row in rows]


PIECES = [b",", b";", b"\t", b" ", b"\n", b"\n", b"\r", b'"', b"1", b"2.5", b"a", b"-", b"# ", b"\0", b"\xff", b"Total"]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=30))
def test_any_bytes_give_a_table_or_an_error_that_names_the_file(scratch, pieces):
    scratch.write_bytes(b"".join(pieces))
    try:
        table = read_table(scratch)
        lengths = {len(table.numbers(n) if table.kind(n) == "number" else table.texts(n)) for n in table.names}
    except ValueError as error:
        assert "t.csv" in str(error)
    else:
        assert lengths == {len(table)}


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("seed", range(3))
def test_the_scanner_and_the_csv_module_read_the_same(tmp_path, monkeypatch, separator, seed):
    """In small parts and blocks, with a fault in some files, which both must report alike."""
    random = np.random.default_rng(seed)
    monkeypatch.setattr("widemargin.io.lines._LEAST_PART_BYTES", 50)
    monkeypatch.setattr(reading, "_WHOLE_BLOCK_BYTES", 400)
    numbers = ["1", "-2.5", "3e-2", "+.5", '"7"', "NA", '""', "0.12345678901234567", "1" * 25, "$5", "1.250"]
    words = ["a", "é", '5"', '"x, y"', '"a ""b"""', '"two\nlines"', '"1\r\n2\r\n3"', "12"]
    faults = ["", "", "# note", "1", '"open', '"a"b', "x\ry", "9,9,9,9;9;9;9\t9\t9\t9 9 9 9"]

    def outcome(encoding):
        try:
            table = read_table(tmp_path / "t.csv", ReadOptions(separator, ".", header_row=1, encoding=encoding))
            columns = [table.texts(name) for name in table.names]
            return table.places.tolist(), columns, table.numbers("a").tobytes(), table.numbers("c").tobytes()
        except ValueError as error:
            return str(error)

    for fault in faults:
        rows = [separator.join(random.choice(cells) for cells in (numbers, words, numbers)) for _ in range(60)]
        rows.insert(random.integers(60), fault)
        (tmp_path / "t.csv").write_bytes(random.choice(["\n", "\r\n"]).join([separator.join("abc"), *rows]).encode())
        assert outcome("utf-8") == outcome("utf-8-sig")  # Only the csv module reads the second.
        assert fault or isinstance(outcome("utf-8"), tuple)


@pytest.mark.parametrize("form", ["${:,.2f}", "{:,.2f} €", "{:.1f}%", "({:,.1f})", "{:,.0f}"])
@pytest.mark.parametrize("marks", [".,", ",."])
def test_a_long_column_of_amounts_reads_as_each_cell_does(read, form, marks):
    amounts = np.abs(np.random.default_rng(0).normal(0, 1e4, 300))
    cells = [form.format(amount).translate(str.maketrans(".,", marks)) for amount in amounts]
    table = read("n;amount\n" + "".join(f"1{marks[0]}5;{cell}\n" for cell in [*cells, "n/a"]))
    np.testing.assert_array_equal(table.numbers("amount"), [*(read_number(c)[marks == ",."] for c in cells), np.nan])


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M:%S", "%m/%d/%y %H:%M", "%d %b %Y %I:%M %p", "%Y-%m-%dT%H:%M:%SZ"])
def test_a_long_column_of_times(read, form):
    minutes = np.random.default_rng(0).integers(2 * 10**7, 3 * 10**7, 300)
    cells = [moment.strftime(form) for moment in minutes.astype("M8[m]").tolist()]
    table = read("n,at\n" + "".join(f"1,{cell}\n" for cell in [*cells, ""]))
    np.testing.assert_array_equal(table.dates("at"), [*(minutes / 1440), np.nan])
