"""Generated tables and LIBSVM files for the commands' benchmarks, kept between runs."""

import re
import tempfile
from pathlib import Path

import numpy as np
import pandas
import pyarrow
import pyarrow.csv

FOLDER = Path(tempfile.gettempdir(), "widemargin-benchmarks", "files")


def _kept(name, write):
    FOLDER.mkdir(parents=True, exist_ok=True)
    if not (FOLDER / name).exists():
        write(FOLDER / f"new-{name}")
        (FOLDER / f"new-{name}").rename(FOLDER / name)
    return FOLDER / name


def _frame(n_rows, n_numbers=20, decimals=4, has_classes=False, seed=0):
    """Numbers, two categories, and the target y."""
    random = np.random.default_rng(seed)
    columns = {f"x{at}": random.normal(size=n_rows).round(decimals) for at in range(n_numbers)}
    shop = random.integers(50, size=n_rows)
    y = columns["x0"] * columns["x1"] + np.sin(2 * columns["x2"]) + shop % 3 + random.normal(0, 0.5, n_rows)
    names = np.array([f"shop {number}" for number in range(50)])
    columns |= {"shop": names[shop], "supplier": names[random.integers(9, size=n_rows)]}
    return pandas.DataFrame(columns | {"y": np.where(y > 1, "yes", "no") if has_classes else y.round(4)})


def table(n_rows, n_numbers=20, decimals=4, has_classes=False, seed=0):
    def write(path):
        frame = pyarrow.table(_frame(n_rows, n_numbers, decimals, has_classes, seed))
        pyarrow.csv.write_csv(frame, path, pyarrow.csv.WriteOptions(quoting_style="none"))

    return _kept(f"table-{n_rows}-{n_numbers}-{decimals}-{has_classes}-{seed}.csv", write)


def _as_orders(frame):
    """With keys, times and gaps, quoted as R writes them."""
    times = np.datetime64("2020-01-01") + np.random.default_rng(0).integers(10**8, size=len(frame)).astype("m8[s]")
    frame = frame.assign(order=[f"A{number:07}" for number in range(len(frame))], placed=times.astype(str))
    return frame.mask(frame.isin(frame["x0"][::20].tolist()))


def _as_bookings(frame):
    """With grouped amounts, times that put the day first, and a few notes of two lines."""
    times = pandas.to_datetime(_as_orders(frame)["placed"]).dt.strftime("%d/%m/%Y %H:%M")
    notes = np.where(frame["x1"] > 2, "call\nfirst", "")
    return frame.assign(x0=(frame["x0"] * 1e4).map("{:,.2f}".format), placed=times, note=notes)


SAVED_AS = {
    "bookings.csv": lambda frame, path: _as_bookings(frame).to_csv(path, index=False),
    "commas.csv": lambda frame, path: frame.to_csv(path, sep=";", decimal=",", index=False),
    "orders.csv": lambda frame, path: _as_orders(frame).to_csv(path, index=False, na_rep="NA", quoting=2),
    "packed.csv.gz": lambda frame, path: frame.to_csv(
        path, index=False, compression={"method": "gzip", "compresslevel": 1}
    ),
    "sheet.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "typed.parquet": lambda frame, path: frame.to_parquet(path),
}


def saved_as(name, n_rows):
    return _kept(f"{n_rows}-{name}", lambda path: SAVED_AS[name](_frame(n_rows), path))


def libsvm_rows(n_rows, n_features=20, density=1.0, digits=6, seed=0):
    def write(path):
        random = np.random.default_rng(seed)
        n_values = round(n_features * density)
        steps = random.integers(1, 2 * n_features // n_values, (n_rows, n_values))
        values = random.normal(size=(n_rows, n_values)) / (1 if density == 1 else n_values**0.5)
        labels = np.sign(values[:, 0] * values[:, 1] + values[:, 2] + random.normal(0, 0.3, n_rows))
        pairs = np.dstack([steps.cumsum(axis=1), values]).reshape(n_rows, -1)
        np.savetxt(path, np.column_stack([labels, pairs]), "%d" + f" %d:%.{digits}g" * n_values)

    return _kept(f"rows-{n_rows}-{n_features}-{density}-{digits}-{seed}", write)


def printed_score(output):
    """The R2 or accuracy that `fit`, its peer or `svm-predict` printed."""
    return float(re.findall(r"(?:R2|  accuracy|^accuracy|Accuracy =) +(-?[\d.]+)", output, re.MULTILINE)[-1])
