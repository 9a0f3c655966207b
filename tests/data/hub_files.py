"""Files as the `datasets` library saves them."""

import io
import json

import pyarrow as pa
from PIL import Image
from pyarrow import parquet

IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def save_dataset(path, columns, **classes):
    features = {name: {"names": names, "_type": "ClassLabel"} for name, names in classes.items()}
    about = {"huggingface": json.dumps({"info": {"features": features}})}
    parquet.write_table(pa.table(columns).replace_schema_metadata(about), path)
    return path


def picture(shade, format="PNG"):
    Image.new("RGB", (40, 30), (shade, 0, 0)).save(content := io.BytesIO(), format)
    return content.getvalue()
