"""What the model knows beside its weights: its vocabulary or schema, and how it searches."""

import json
from pathlib import Path

FOLDER = Path(__file__).parent
DESCRIPTION = json.loads((FOLDER / "description.json").read_text("utf-8"))
