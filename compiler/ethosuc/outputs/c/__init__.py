"""NAME.h and NAME.c: a compiled model as a C library."""
