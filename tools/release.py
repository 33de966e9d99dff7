"""Build the wheel and the Bazel archive of the checked-out commit: `release.py FOLDER`.

A commit gives the same bytes at any time and in any folder.
"""

import base64
import gzip
import hashlib
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def git(*words: str) -> bytes:
    # The user's own setting would reach the files' modes.
    return subprocess.check_output(["git", "-C", ROOT, "-c", "tar.umask=022", *words])


def write_archive(folder: Path, version: str) -> Path:
    """The names are those in .bcr/source.template.json."""
    tar = git("archive", "--format=tar", f"--prefix=ethosuc-{version}/", "HEAD")
    archive = folder / f"ethosuc-v{version}.tar.gz"
    with open(archive, "wb") as file, gzip.GzipFile("", "wb", fileobj=file, mtime=0) as packed:
        packed.write(tar)
    return archive


def write_wheel(folder: Path, version: str, archive: Path) -> Path:
    """The wheel is built from the archive, so that it holds no file that git does not know."""
    commit_time = git("log", "-1", "--format=%ct").decode().strip()
    with tempfile.TemporaryDirectory() as source:
        subprocess.run(["tar", "-xf", archive, "-C", source, "--strip-components=1"], check=True)
        subprocess.run(
            [sys.executable, "-m", "hatchling", "build", "--target=wheel", "--directory", folder],
            cwd=source,
            env=os.environ | {"SOURCE_DATE_EPOCH": commit_time},
            check=True,
        )
    return folder / f"ethosuc-{version}-py3-none-any.whl"


def main(folder: Path) -> None:
    if git("status", "--porcelain", "--untracked-files=no"):
        sys.exit("A release is made from a commit, and there are changes. Commit them first.")
    version = runpy.run_path(str(ROOT / "compiler/ethosuc/__init__.py"))["__version__"]
    folder.mkdir(parents=True, exist_ok=True)
    archive = write_archive(folder, version)
    for path in (write_wheel(folder, version, archive), archive):
        digest = hashlib.sha256(path.read_bytes()).digest()
        print(f'{path.name}: integrity = "sha256-{base64.b64encode(digest).decode()}"')


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
