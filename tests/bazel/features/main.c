#include <stdio.h>

#include "features/portable.h"

PORTABLE_DEFINE_MEMORY(memory);

int main(void) {
  printf("NPU %ld\n", (long)PORTABLE_NPU);
  return portable_init(&memory) != ETHOSUC_OK || portable_invoke(&memory) != ETHOSUC_OK;
}
