/* Puts each kind of buffer in the memory region that the devicetree chooses for it. */
#define ETHOSUC_REGION(chosen) LINKER_DT_NODE_REGION_NAME_TOKEN(DT_CHOSEN(chosen))

#if DT_HAS_CHOSEN(ethosuc_model)
ethosuc_model : { *(ethosuc_model) } > ETHOSUC_REGION(ethosuc_model)
#endif

#if DT_HAS_CHOSEN(ethosuc_arena)
ethosuc_arena (NOLOAD) : { *(ethosuc_arena) } > ETHOSUC_REGION(ethosuc_arena)
#endif

#if DT_HAS_CHOSEN(ethosuc_fast)
ethosuc_fast (NOLOAD) : { *(ethosuc_fast) } > ETHOSUC_REGION(ethosuc_fast)
#endif
