set_target_properties(${program} PROPERTIES LINK_LIBRARIES wattspan)
target_include_directories(${program} PRIVATE src)
