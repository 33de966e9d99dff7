/* QEMU's mps3-an547, a Corstone-300. Its NPU reads constants from DDR and works in SRAM, which is
 * the Shared_Sram memory mode; so all constants go to the one and all variables to the other. */
MEMORY {
  ITCM (rx) : ORIGIN = 0x00000000, LENGTH = 512K
  DTCM (rw) : ORIGIN = 0x20000000, LENGTH = 512K
  SRAM (rw) : ORIGIN = 0x21000000, LENGTH = 4M
  DDR  (rw) : ORIGIN = 0x60000000, LENGTH = 256M
}

ENTRY(reset)

SECTIONS {
  .text : {
    KEEP(*(.vectors))
    *(.text*)
  } > ITCM

  .init_array : {
    __init_array_start = .;
    KEEP(*(SORT(.init_array.*) .init_array))
    __init_array_end = .;
  } > ITCM

  .ARM.exidx : { *(.ARM.exidx*) } > ITCM

  .rodata : { *(.rodata* nn_model) } > DDR

  .data : {
    data_start = .;
    *(.data*)
    data_end = .;
  } > DTCM AT> DDR
  data_load = LOADADDR(.data);

  /* The heap, which only printf uses, grows towards the stack. */
  end = ALIGN(data_end, 8);
  stack_top = ORIGIN(DTCM) + LENGTH(DTCM);

  .bss (NOLOAD) : {
    bss_start = .;
    *(.bss* COMMON)
    bss_end = .;
  } > SRAM
}
