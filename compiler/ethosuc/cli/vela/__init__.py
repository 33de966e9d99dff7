"""`ethosuc-vela`: Vela 5.2's command line, on this compiler. See docs/migrating.md."""
