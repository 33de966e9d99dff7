"""From tiles and addresses to the operations and transfers that a back end encodes."""
