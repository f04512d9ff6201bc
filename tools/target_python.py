"""target_python.py FOLDER: installs conda-forge's Python for a system, with NumPy and ml_dtypes. It need not run here.

The folder's name says which, as in win-64-3.12.
"""

import shutil
import subprocess
import sys
from pathlib import Path

PIP_PLATFORMS = {
    "linux-64": ["manylinux_2_28_x86_64", "manylinux2014_x86_64"],
    "linux-aarch64": ["manylinux_2_28_aarch64", "manylinux2014_aarch64"],
    "win-64": ["win_amd64"],
}


def install_packages(folder: Path, *requirements: str, into: Path | None = None) -> None:
    """Installs into such a Python, or for it into another folder."""
    system, version = folder.name.rsplit("-", 1)
    own = folder / ("Lib" if system == "win-64" else f"lib/python{version}") / "site-packages"
    options = [f"--platform={platform}" for platform in PIP_PLATFORMS[system]]
    options += [f"--python-version={version}", "--only-binary=:all:", "--no-compile", f"--target={into or own}"]
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", *options, *requirements], check=True)


def main(name: str) -> None:
    folder = Path(name).resolve()
    system, version = folder.name.rsplit("-", 1)
    create = ["micromamba", "create", "--quiet", "--yes", "--channel=conda-forge", "--no-pyc"]
    subprocess.run([*create, f"--prefix={folder}", f"--platform={system}", f"python={version}"], check=True)
    if system == "win-64":
        # conda puts pip where Linux has it, and Windows cannot tell that folder from Lib.
        shutil.rmtree(folder / "lib", ignore_errors=True)
    install_packages(folder, "numpy>=2", "ml_dtypes")


if __name__ == "__main__":
    main(*sys.argv[1:])
