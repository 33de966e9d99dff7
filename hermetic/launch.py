"""Run this checkout's compiler on locked wheels: `python -I -S launch.py SITE ENTRY ARGS...`.

Those flags hide the user's environment and packages. ENTRY is a module of `ethosuc.cli`.
"""

import os
import sys
from importlib import import_module

if __name__ == "__main__":
    _, site, entry, *arguments = sys.argv
    # Links stay unresolved, so that nothing outside a sandbox comes into reach.
    root = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    sys.path += [os.path.join(root, "compiler"), os.path.abspath(site)]
    sys.argv = ["ethosuc", *arguments]
    import_module(f"ethosuc.cli.{entry}").main()
