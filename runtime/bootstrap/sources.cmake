set(weft_bootstrap_sources
  address_book.cc agent_bootstrap.cc agent_link.cc bootstrap.cc find_agent.cc job_topology.cc launchers.cc planning.cc
  saved_tuning.cc set_up.cc
  rendezvous/caller.cc rendezvous/guest.cc rendezvous/pmi.cc rendezvous/rendezvous.cc rendezvous/root.cc
  rendezvous/torch_store.cc)
list(TRANSFORM weft_bootstrap_sources PREPEND bootstrap/)

# A part of weft_runtime, apart because start-up waits for other processes, not for this code.
add_library(weft_bootstrap STATIC ${weft_bootstrap_sources})
target_link_libraries(weft_bootstrap PRIVATE weft_runtime)
weft_cold(weft_bootstrap)
# Its Place is not the schedules'.
set_source_files_properties(bootstrap/launchers.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

file(RELATIVE_PATH lib_to_bin ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_BINDIR})
target_compile_definitions(weft_bootstrap PRIVATE WEFT_LIB_TO_BIN="${lib_to_bin}")
