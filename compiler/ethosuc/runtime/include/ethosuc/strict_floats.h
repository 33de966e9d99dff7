/* For code whose floats must round, and pass NaN on, as the reference's do. */
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || \
    (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "-ffast-math and -Ofast change this model's results: add -fno-fast-math for this file"
#endif
