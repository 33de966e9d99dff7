/* For code whose floats must round as the reference's do. */
#ifdef __FAST_MATH__
#error "-ffast-math and -Ofast change this model's results: add -fno-fast-math for this file"
#endif
