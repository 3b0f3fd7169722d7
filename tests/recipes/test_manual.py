"""Every `keras-attn` line in a shell block of the manual runs, on tiny files."""

import io
import re
import subprocess
from pathlib import Path

import pytest

from manual_commands import SMALL, shell_blocks, write_manual_files
from tiny_encoders import hugging_face_folder

ROOT = Path(__file__).parents[2]
LINE = re.compile(r"^(?:(.*) \| )?keras-attn (.*?)(?: > \S+)?(?: +#.*)?$", re.MULTILINE)
PAGES = {
    page.name: lines
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (lines := LINE.findall("".join(shell_blocks(page))))
}
del PAGES["distributing.md"]  # tests/distributing starts its clusters


@pytest.mark.once
@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
def test_the_commands_of_a_page_run(page, keras_attn, monkeypatch):
    write_manual_files()
    for feeder, line in PAGES[page]:
        if feeder:
            piped = subprocess.check_output(feeder, shell=True)
            monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(piped)))
        if "--encoder hf" in line:
            line = re.sub(r"hf://\S+", str(hugging_face_folder(Path("bert"))), line)
        if re.search("--(encoder|init|config) ", line):  # which bring their own sizes
            line += " --epochs 1"
        elif "--model" not in line and not line.startswith("export"):
            line += f" {SMALL[line.split()[0]]}"
        if "--resume" in line:
            keras_attn(line.replace("--resume", ""))
        done = keras_attn(line)
        assert done.status == 0, f"{line}\n{done.stderr}"
        assert done.stdout or line.startswith("export")
