"""TFLite's own generated reader and writer: a second opinion on ours."""

import flatbuffers
import pytest

schema = pytest.importorskip("ai_edge_litert.schema_py_generated")


def edited(data, change):
    """Return a model's bytes after `change(ModelT)`."""
    model = schema.ModelT.InitFromPackedBuf(data)
    change(model)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
