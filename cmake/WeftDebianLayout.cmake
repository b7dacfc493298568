# CPack runs this on the staged files. Under /usr, Debian's zsh searches another folder than other systems' does.
set(zsh ${CPACK_TEMPORARY_DIRECTORY}/weft/usr/share/zsh)
if(CPACK_GENERATOR STREQUAL DEB AND EXISTS ${zsh})
  file(RENAME ${zsh}/site-functions ${zsh}/vendor-completions)
endif()
