set(weft_bootstrap_sources
  address_book.cc agent_bootstrap.cc agent_link.cc bootstrap.cc find_agent.cc job_topology.cc launchers.cc planning.cc
  saved_tuning.cc set_up.cc
  rendezvous/caller.cc rendezvous/guest.cc rendezvous/pmi.cc rendezvous/rendezvous.cc rendezvous/root.cc
  rendezvous/torch_store.cc)
list(TRANSFORM weft_bootstrap_sources PREPEND bootstrap/)
# Start-up waits for other processes, not for this code.
set_source_files_properties(${weft_bootstrap_sources} PROPERTIES COMPILE_OPTIONS -O1)

file(RELATIVE_PATH lib_to_bin ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_BINDIR})
set_source_files_properties(bootstrap/find_agent.cc PROPERTIES COMPILE_DEFINITIONS WEFT_LIB_TO_BIN="${lib_to_bin}")
