target_link_options(${program} PRIVATE LINKER:--wrap=write)
