target_compile_definitions(${program} PRIVATE
                           SAMPLE_LOGS="${PROJECT_SOURCE_DIR}/tests/fuzz/seeds/powerlog")
add_test(NAME test_powerlog_portable COMMAND ${program})
set_tests_properties(test_powerlog_portable PROPERTIES ENVIRONMENT WATTSPAN_PORTABLE=1)
