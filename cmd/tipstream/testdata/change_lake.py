"""Run some Python on a lake, as a user of deltalake would: change_lake.py LAKE CODE."""

import sys

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

t = DeltaTable(sys.argv[1])


def rows() -> pa.Table:
    return t.to_pyarrow_table(engine="datafusion")


def rewrite(partition_by: tuple[str, ...] = ("pickup_year", "pickup_month"), **types: pa.DataType) -> None:
    """Overwrite the table with its own rows, in other partitions or with other types."""
    data = rows()
    schema = pa.schema(field.with_type(types.get(field.name, field.type)) for field in data.schema)
    write_deltalake(t, data.cast(schema), mode="overwrite", schema_mode="overwrite", partition_by=list(partition_by))


exec(sys.argv[2])
