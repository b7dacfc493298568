add_library(weft_html STATIC charts.cc page.cc)
weft_expose_folder(weft_html tools)
target_link_libraries(weft_html PUBLIC weft_topology_tools)
weft_cold(weft_html)
