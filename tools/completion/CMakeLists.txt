# The command holds the scripts too, for installations in folders that no shell searches.
foreach(shell bash fish zsh)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS weft.${shell})
  file(READ weft.${shell} script)
  string(APPEND scripts "{\"${shell}\", R\"script(${script})script\"},\n")
endforeach()
file(CONFIGURE OUTPUT generated/completion_scripts.inc CONTENT "@scripts@" @ONLY)
target_sources(weft_subcommands PRIVATE completion.cc)
target_include_directories(weft_subcommands PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

install(FILES weft.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME weft)
install(FILES weft.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
install(FILES weft.zsh DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions RENAME _weft)
