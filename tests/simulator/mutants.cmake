# Shows that the simulated machine can fail. Each mutant is a libweft with one fault put into one of the product's
# files. Its test passes only if an ordinary test then fails, in the expected way.
function(weft_mutant name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "FILE;RIGHT;WRONG;PROGRAM;TEST;SYMPTOM" "")
  set(original ${PROJECT_SOURCE_DIR}/${arg_FILE})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${original})
  file(READ ${original} right)
  string(REPLACE "${arg_RIGHT}" "${arg_WRONG}" wrong "${right}")
  if(wrong STREQUAL right)
    message(SEND_ERROR "The mutant ${name} needs a new place: ${arg_FILE} no longer has '${arg_RIGHT}'")
  endif()
  cmake_path(GET original FILENAME file)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}/${file})
  file(CONFIGURE OUTPUT ${source} CONTENT "@wrong@" @ONLY)

  # It needs an object file of its own, to be left out.
  set_source_files_properties(${original} TARGET_DIRECTORY weft_api PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  weft_simulated_library(${name} ${source})
  target_compile_options(${name} PRIVATE -O1 -w)
  target_link_options(${name} PRIVATE LINKER:--allow-multiple-definition)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${weft_simulated}/${name})
  add_test(NAME Mutants.${name} COMMAND ${weft_simulated}/run $<TARGET_FILE:${arg_PROGRAM}> --gtest_filter=${arg_TEST})
  set_tests_properties(Mutants.${name} PROPERTIES TIMEOUT 300 PASS_REGULAR_EXPRESSION "${arg_SYMPTOM}.*FAILED"
    ENVIRONMENT "${weft_test_environment};WEFT_AGENT=off;MUTANT=${name}")
endfunction()

weft_mutant(missing_access_grant
  FILE transport/memory/registered_window.cc RIGHT "if (peer.device != device) enable" WRONG "if (false) enable"
  PROGRAM simulated_test TEST SeveralGpusInAProcess.* SYMPTOM "was not granted to it")
weft_mutant(wrong_current_device
  FILE runtime/cuda/executor.cc RIGHT "scope(device_);\n      seen_" WRONG "scope(7);\n      seen_"
  PROGRAM simulated_test TEST SeveralGpusInAProcess.* SYMPTOM "invalid resource handle")
weft_mutant(slot_reused_too_early
  FILE runtime/cuda/kernels/transfer_kernel.cu RIGHT "own - peer == slots" WRONG "own - peer > slots"
  PROGRAM runtime_test TEST Transfers.*/cuda SYMPTOM "Value of: device.download")
weft_mutant(dropped_wait
  FILE runtime/cuda/kernels/pipeline_kernel.cu RIGHT "Everyone()" WRONG "[](int) { return false; }"
  PROGRAM simulated_test TEST OneDomain.*/2 SYMPTOM "workload.count_wrong")
weft_mutant(too_many_blocks
  FILE runtime/cuda/backends/peer/block_claim.cc RIGHT "std::max(left / 2, kFloor) / room.sharers" WRONG "left"
  PROGRAM runtime_test TEST OnGpu.TwoCommunicatorsMayBeLaunchedInOppositeOrders SYMPTOM "has not entered")
