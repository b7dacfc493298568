weft_module(control
  SOURCES call_page.cc finding.cc settings.cc status_page.cc tallies.cc wording.cc
  USES weft_collectives)
set_source_files_properties(finding.cc wording.cc PROPERTIES COMPILE_OPTIONS -O1) # only failures come here
