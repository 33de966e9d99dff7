"""The tests. This file keeps another installed package named `tests` from hiding them."""
