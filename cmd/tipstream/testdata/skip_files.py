"""Check that deltalake finds every row by our statistics, and print how many files a day's rides need."""

import sys

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from deltalake import DeltaTable, QueryBuilder

t = DeltaTable(sys.argv[1])
added = pa.table(t.get_add_actions(flatten=True))
files = t.to_pyarrow_dataset()
rows = files.to_table()
columns = [name.removeprefix("min.") for name in added.column_names if name.startswith("min.")]
sql = QueryBuilder().register("rides", t)

for column in columns:
    nulls = rows[column].null_count
    assert pc.sum(added[f"null_count.{column}"]).as_py() == nulls, column
    assert files.count_rows(filter=ds.field(column).is_null()) == nulls, column
    for bound, extreme in (("min", pc.min), ("max", pc.max)):
        value = extreme(rows[column])
        assert extreme(added[f"{bound}.{column}"]).as_py() == value.as_py(), column
        if value.is_valid:
            want = pc.sum(pc.equal(rows[column], value)).as_py()
            assert files.count_rows(filter=ds.field(column) == value) == want, column
            found = sql.execute(f"SELECT count(*) FROM rides WHERE {column} = '{value.as_py()}'").read_all()
            assert found[0][0].as_py() == want, column

latest = ds.field("pickup_datetime") == pc.max(rows["pickup_datetime"])
print(len(columns), "columns;", len(list(files.get_fragments(latest))), "of", added.num_rows, "files")
