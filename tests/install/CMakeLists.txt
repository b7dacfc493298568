if(NOT WEFT_SANITIZE)
  add_test(NAME Install.MovedPrefixServesTheExamples
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/examples)
  set_tests_properties(Install.MovedPrefixServesTheExamples PROPERTIES
                       ENVIRONMENT "CC=${CMAKE_C_COMPILER};CXX=${CMAKE_CXX_COMPILER};CMAKE_GENERATOR=${CMAKE_GENERATOR};${weft_test_environment}"
                       TIMEOUT 300)
  add_test(NAME Install.MpiccWithoutHeadersIsNoMpi COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/mpicc_without_headers.sh)
  set_tests_properties(Install.MpiccWithoutHeadersIsNoMpi PROPERTIES
                       ENVIRONMENT "CC=${CMAKE_C_COMPILER};CMAKE_GENERATOR=${CMAKE_GENERATOR}" TIMEOUT 120)
  foreach(shell bash fish zsh)
    add_test(NAME Completion.In.${shell} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/completion.sh ${shell} printed)
    set_tests_properties(Completion.In.${shell} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 120
                         ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  endforeach()
endif()
