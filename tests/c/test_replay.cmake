add_test(NAME test_replay_portable COMMAND ${program})
set_tests_properties(test_replay_portable PROPERTIES ENVIRONMENT WATTSPAN_PORTABLE=1)
