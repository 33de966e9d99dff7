/* Enough of Arm's driver to link against. It is never run. */
void ethosu_invoke_async(void) {}
void ethosu_release_driver(void) {}
void ethosu_reserve_driver(void) {}
void ethosu_wait(void) {}
