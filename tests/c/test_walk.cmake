add_test(NAME test_walk_portable COMMAND ${program})
set_tests_properties(test_walk_portable PROPERTIES ENVIRONMENT WATTSPAN_PORTABLE=1)
